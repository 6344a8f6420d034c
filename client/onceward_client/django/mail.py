"""Reads a Django message into plain values.

`EmailMessage.message()` is no use here: its date, id and boundaries change each time, so a retry would not match.
"""

import mimetypes
from dataclasses import dataclass
from email.message import Message
from typing import Any

from django.core.mail import EmailMessage


@dataclass(frozen=True, repr=False)
class Attachment:
    name: str
    content: bytes
    content_type: str
    # Set for an inline part, without the angle brackets.
    content_id: str | None = None


@dataclass(frozen=True, repr=False)
class Mail:
    key: str | None
    sender: str
    to: list[str]
    cc: list[str]
    bcc: list[str]
    reply_to: list[str]
    subject: str
    text: str | None
    html: str | None
    headers: dict[str, str]
    attachments: list[Attachment]


def read_mail(message: EmailMessage) -> Mail:
    headers = {name: str(value) for name, value in message.extra_headers.items()}
    key, sender, reply_to = (_pop(headers, name) for name in ("idempotency-key", "from", "reply-to"))
    if any(name.lower() in ("to", "cc") for name in headers):
        raise ValueError("A provider writes To and Cc from the recipients, so a header cannot replace them.")
    bodies = _bodies(message)
    return Mail(
        key=key,
        sender=sender or str(message.from_email),
        to=_addresses(message.to),
        cc=_addresses(message.cc),
        bcc=_addresses(message.bcc),
        reply_to=[reply_to] if reply_to else _addresses(message.reply_to),
        subject=str(message.subject),
        text=bodies.get("text/plain"),
        html=bodies.get("text/html"),
        headers=headers,
        attachments=[_part(each) if isinstance(each, Message) else _file(*each) for each in message.attachments],
    )


def _pop(headers: dict[str, str], lower_name: str) -> str | None:
    return next((headers.pop(name) for name in list(headers) if name.lower() == lower_name), None)


def _addresses(addresses: list[Any]) -> list[str]:
    return [str(address) for address in addresses if address]


def _bodies(message: EmailMessage) -> dict[str, str]:
    offered = [(message.body, f"text/{message.content_subtype}"), *getattr(message, "alternatives", ())]
    bodies: dict[str, str] = {}
    for content, kind in offered:
        if not content:
            continue
        if kind in bodies or kind not in ("text/plain", "text/html"):
            raise ValueError(f"A message can have one text/plain and one text/html body. Attach this {kind} instead.")
        bodies[kind] = content.decode() if isinstance(content, bytes) else str(content)
    return bodies


def _file(name: str | None, content: Any, kind: str) -> Attachment:
    if isinstance(content, EmailMessage):
        content = content.message()
    if isinstance(content, Message):
        content = content.as_bytes()
    if isinstance(content, str):
        return Attachment(_name(name, kind), content.encode(), _with_charset(kind, "utf-8"))
    return Attachment(_name(name, kind), bytes(content), kind)


def _part(part: Message) -> Attachment:
    kind, content = part.get_content_type(), part.get_payload(decode=True)
    if kind == "message/rfc822":
        return _file(part.get_filename(), part.get_payload(0), kind)
    if not isinstance(content, bytes):
        raise ValueError(f"A provider cannot take a {kind} attachment. Attach each of its parts.")
    is_inline = part.get_content_disposition() != "attachment"
    content_id = str(part.get("Content-ID", "")).strip("<> ") if is_inline else None
    content_type = _with_charset(kind, part.get_content_charset())
    return Attachment(_name(part.get_filename(), kind), content, content_type, content_id or None)


def _name(name: str | None, kind: str) -> str:
    return str(name or f"attachment{mimetypes.guess_extension(kind) or ''}")


def _with_charset(kind: str, charset: str | None) -> str:
    return f"{kind}; charset={charset}" if charset and kind.startswith("text/") and ";" not in kind else kind
