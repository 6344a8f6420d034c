"""The Python client for Onceward, a gateway that makes side effects safe to retry."""

from onceward_client.client import Client
from onceward_client.credentials import Bearer, Credential, Ed25519, HmacSha256
from onceward_client.errors import FixRequestError, NewKeyError, OncewardError, ReconcileError, SameKeyError
from onceward_client.providers import Provider
from onceward_client.results import Capture, CapturePage, HistoryLine, Operation, SendResult, Usage

__all__ = [
    "Bearer",
    "Capture",
    "CapturePage",
    "Client",
    "Credential",
    "Ed25519",
    "FixRequestError",
    "HistoryLine",
    "HmacSha256",
    "NewKeyError",
    "OncewardError",
    "Operation",
    "Provider",
    "ReconcileError",
    "SameKeyError",
    "SendResult",
    "Usage",
]
