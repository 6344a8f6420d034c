"""Telnyx's webhooks, signed with Ed25519 over a timestamp and the body."""

import time
from base64 import b64decode

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from schemas.accounts import Account
from schemas.evidence import Evidence, Kind
from workers.providers.base import Ask
from workers.providers.callback_urls import read_url_stamp
from workers.providers.events.callback import Callback, UnverifiedError, configured, evidence, verifying
from workers.providers.json_api import dig, objects, read_object

TOLERANCE_SECONDS = 300
OUTBOUND_EVENTS = ("message.sent", "message.finalized", "message.read")
# Any other status of an outbound message shows no more than that it was accepted.
KINDS: dict[str, Kind] = {
    "delivered": "delivered",
    **dict.fromkeys(("expired", "sending_failed", "delivery_failed"), "undelivered"),
}


def read_event(callback: Callback, account: Account, ask: Ask) -> Evidence | None:
    with verifying():
        _verify(callback, configured(account, "public_key"))
    event = read_object(callback.body).get("data")
    message = dig(event, "payload")
    if dig(event, "event_type") not in OUTBOUND_EVENTS or dig(message, "direction") == "inbound":
        return None
    status = next((recipient.get("status") for recipient in objects(dig(message, "to"))), None)
    # The URL that was called is not signed. The body's copy of it is.
    query = str(dig(message, "webhook_url")).partition("?")[2]
    return evidence(
        KINDS.get(str(status), "accepted"),
        event_id=dig(event, "id"),
        operation_id=read_url_stamp(query, account.credentials["api_key"]),
        message_id=dig(message, "id"),
        status=status,
    )


def _verify(callback: Callback, public_key: str) -> None:
    timestamp = callback.headers.get("telnyx-timestamp", "")
    signature = b64decode(callback.headers.get("telnyx-signature-ed25519", ""), validate=True)
    Ed25519PublicKey.from_public_bytes(b64decode(public_key)).verify(
        signature, f"{timestamp}|".encode() + callback.body
    )
    if abs(int(time.time()) - int(timestamp)) > TOLERANCE_SECONDS:
        raise UnverifiedError("stale")
