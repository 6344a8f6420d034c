"""Postmark's webhooks. They are not signed, so they log in with Basic credentials."""

from base64 import b64encode
from hashlib import sha256

from schemas.accounts import Account
from schemas.evidence import Evidence, Kind
from workers.providers.base import Ask
from workers.providers.events.callback import Callback, UnverifiedError, configured, evidence, same_secret
from workers.providers.json_api import read_object
from workers.providers.stamps import read_stamp

USERNAME = "onceward"

KINDS: dict[str, Kind] = {
    "Delivery": "delivered",
    "Bounce": "bounced",
    "SpamComplaint": "complained",
    "Open": "accepted",
    "Click": "accepted",
    "SubscriptionChange": "accepted",
}
# Postmark reports these as bounces too, though the message may well arrive.
BOUNCE_KINDS: dict[str, Kind] = {
    "Transient": "delayed",
    "AutoResponder": "accepted",
    "Subscribe": "accepted",
    "Unsubscribe": "accepted",
}
# These bounces record a send that Postmark refused.
REFUSALS = {"SMTPApiError", "InboundError"}


def read_event(callback: Callback, account: Account, ask: Ask) -> Evidence | None:
    login = b64encode(f"{USERNAME}:{configured(account, 'webhook_password')}".encode()).decode()
    scheme, _, given = callback.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic" or not same_secret(given, login):
        raise UnverifiedError("bad_login")
    event = read_object(callback.body)
    record, bounce = str(event.get("RecordType")), str(event.get("Type"))
    if bounce in REFUSALS:
        return None
    return evidence(
        BOUNCE_KINDS.get(bounce, "bounced") if record == "Bounce" else KINDS.get(record),
        # Most of Postmark's events have no id of their own.
        event_id=sha256(callback.body).hexdigest(),
        operation_id=read_stamp(event.get("Metadata")),
        message_id=event.get("MessageID"),
        status=event.get("Type") or record,
    )
