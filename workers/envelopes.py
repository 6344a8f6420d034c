"""Whom a validated send is for, and its subject: enough for an operator to find it and recognise it."""

from base64 import b64decode
from collections.abc import Callable, Mapping
from email.header import decode_header, make_header
from typing import Any

from schemas.limits import RECIPIENTS_MAX
from schemas.providers.addresses import split_mailboxes
from schemas.providers.mime import RawMessage
from workers.providers.base import Payload


def recipients(provider: str, payload: Payload) -> list[str]:
    fields = _RECIPIENT_FIELDS[provider](payload)
    texts = [text for field in fields if field for text in (field if isinstance(field, list) else [field])]
    mailboxes = [mailbox for text in texts for mailbox in split_mailboxes(text) if "@" in mailbox]
    return [mailbox.rpartition("<")[2].rstrip(">").strip() for mailbox in mailboxes][:RECIPIENTS_MAX] or texts


def subject(provider: str, payload: Payload) -> str | None:
    if provider != "ses":
        return payload.get("subject") or payload.get("Subject")
    if raw := _raw_message(payload):
        return next((str(make_header(decode_header(text.strip()))) for text in raw.values("subject")), None)
    simple = payload["Content"].get("Simple")
    return simple["Subject"]["Data"] if simple else None


def _named(*names: str) -> Callable[[Payload], list[Any]]:
    return lambda payload: [payload.get(name) for name in names]


def _ses_recipients(payload: Payload) -> list[Any]:
    named = list((payload.get("Destination") or {}).values())
    return raw.values("to", "cc", "bcc") if not any(named) and (raw := _raw_message(payload)) else named


def _raw_message(payload: Payload) -> RawMessage | None:
    raw = payload["Content"].get("Raw")
    return RawMessage.parse(b64decode(raw["Data"])) if raw else None


_RECIPIENT_FIELDS: Mapping[str, Callable[[Payload], list[Any]]] = {
    "ses": _ses_recipients,
    "postmark": _named("To", "Cc", "Bcc"),
    "resend": _named("to", "cc", "bcc"),
    "twilio": _named("To"),
    "telnyx": _named("to"),
    "aws": _named("DestinationPhoneNumber"),
}
