"""The Python client for Onceward, a gateway that makes side effects safe to retry."""

from onceward_client.client import Client
from onceward_client.credentials import Bearer, Credential, Ed25519, HmacSha256
from onceward_client.errors import FixRequestError, NewKeyError, OncewardError, ReconcileError, SameKeyError
from onceward_client.forwards import Relay
from onceward_client.keys import KeyScopeError, idempotency_key
from onceward_client.providers import Provider
from onceward_client.results import (
    Capture,
    CapturePage,
    Disclosure,
    HistoryLine,
    Operation,
    SendResult,
    UpstreamResult,
    Usage,
)
from onceward_client.sdks import keyed_postmark, keyed_stripe, keyed_twilio

__all__ = [
    "Bearer",
    "Capture",
    "CapturePage",
    "Client",
    "Credential",
    "Disclosure",
    "Ed25519",
    "FixRequestError",
    "HistoryLine",
    "HmacSha256",
    "KeyScopeError",
    "NewKeyError",
    "OncewardError",
    "Operation",
    "Provider",
    "ReconcileError",
    "Relay",
    "SameKeyError",
    "SendResult",
    "UpstreamResult",
    "Usage",
    "idempotency_key",
    "keyed_postmark",
    "keyed_stripe",
    "keyed_twilio",
]
