"""What the gateway answers, as typed values. Fields that a later gateway adds are ignored."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, Self

from onceward_client.messages import Reply

State = Literal["admitted", "started", "unknown", "succeeded", "failed", "unsent"]


@dataclass(frozen=True)
class SendResult:
    operation_id: str
    replayed: bool
    captured: bool
    # Accepted under `respond_async`, with the outcome still to come.
    pending: bool
    expires_at: datetime | None
    message_id: str | None
    status: int
    # An SMS provider echoes the message, which does not belong in a log.
    body: Any = field(repr=False)

    @classmethod
    def from_reply(cls, reply: Reply, message_id: str | None) -> Self:
        captured = reply.headers.get("Onceward-Captured") == "true"
        return cls(
            operation_id=reply.headers["Operation-Id"],
            replayed=reply.headers.get("Idempotency-Replayed") == "true",
            captured=captured,
            pending=reply.headers.get("Preference-Applied") == "respond-async" and not captured,
            expires_at=_time(reply.headers.get("Idempotency-Expires-At")),
            message_id=message_id,
            status=reply.status,
            body=reply.document,
        )


@dataclass(frozen=True)
class _Record:
    """Its fields are named as in the gateway's JSON."""

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(**{each.name: _read(each.name, document[each.name]) for each in fields(cls)})


@dataclass(frozen=True)
class HistoryLine(_Record):
    at: datetime
    event: str
    attempt: int
    reason: str | None


@dataclass(frozen=True)
class Operation(_Record):
    operation_id: str
    state: State
    reason: str | None
    kind: str
    provider: str
    environment: str
    captured: bool
    attempts: int
    message_id: str | None
    key_held: bool
    created_at: datetime
    settled_at: datetime | None
    expires_at: datetime | None
    history: tuple[HistoryLine, ...]


@dataclass(frozen=True)
class Capture(_Record):
    operation_id: str
    provider: str
    environment: str
    message_id: str
    created_at: datetime
    payload: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class CapturePage(_Record):
    captures: tuple[Capture, ...]
    next: str | None


@dataclass(frozen=True)
class Usage(_Record):
    month: str
    used: int
    allowance: int | None


def _read(name: str, value: Any) -> Any:
    match name:
        case "at" | "created_at" | "settled_at" | "expires_at":
            return _time(value)
        case "history":
            return tuple(map(HistoryLine.from_document, value))
        case "captures":
            return tuple(map(Capture.from_document, value))
    return value


def _time(text: str | None) -> datetime | None:
    return None if text is None else datetime.fromisoformat(text)
