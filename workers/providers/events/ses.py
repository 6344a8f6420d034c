"""SES's events, from a configuration set or from an identity's notifications. Only the first kind has tags."""

from schemas.accounts import Account
from schemas.evidence import Evidence, Kind
from workers.providers.base import Ask
from workers.providers.events.callback import Callback, evidence
from workers.providers.events.sns import open_envelope
from workers.providers.json_api import dig
from workers.providers.stamps import read_stamp

KINDS: dict[str, Kind] = {
    **dict.fromkeys(("Send", "Open", "Click", "Subscription"), "accepted"),
    "DeliveryDelay": "delayed",
    "Delivery": "delivered",
    # Both come after SES has accepted the message and given it an id.
    **dict.fromkeys(("Reject", "Rendering Failure"), "undelivered"),
    "Bounce": "bounced",
    "Complaint": "complained",
}


def read_event(callback: Callback, account: Account, ask: Ask) -> Evidence | None:
    event_id, event = open_envelope(callback, account, ask)
    event_type = str(event.get("eventType") or event.get("notificationType"))
    return evidence(
        KINDS.get(event_type),
        event_id=event_id,
        operation_id=read_stamp(dig(event, "mail", "tags")),
        message_id=dig(event, "mail", "messageId"),
        status=dig(event, "bounce", "bounceType") or event_type,
    )
