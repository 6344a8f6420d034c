"""What the gateway answers, as typed values. Fields that a later gateway adds are ignored."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, Self

from onceward_client.documents import load_json
from onceward_client.messages import Reply

State = Literal["admitted", "started", "unknown", "succeeded", "failed", "unsent"]


@dataclass(frozen=True)
class _CallResult:
    operation_id: str
    replayed: bool
    # Accepted under `respond_async`, with the outcome still to come.
    pending: bool
    expires_at: datetime | None
    status: int

    @staticmethod
    def _facts(reply: Reply) -> dict[str, Any]:
        return {
            **replay_facts(reply),
            "pending": reply.headers.get("Preference-Applied") == "respond-async" and not _is_captured(reply),
        }


@dataclass(frozen=True)
class SendResult(_CallResult):
    captured: bool
    message_id: str | None
    # An SMS provider echoes the message, which does not belong in a log.
    body: Any = field(repr=False)

    @classmethod
    def from_reply(cls, reply: Reply, message_id: str | None) -> Self:
        return cls(**cls._facts(reply), captured=_is_captured(reply), message_id=message_id, body=reply.document)


@dataclass(frozen=True)
class UpstreamResult(_CallResult):
    """The answer of a relay's provider or of a guarded upstream."""

    # False on the replay of a reply that was too large to keep, when `body` is the gateway's notice.
    body_retained: bool
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)

    @classmethod
    def from_reply(cls, reply: Reply) -> Self:
        return cls(**cls._facts(reply), body_retained=reply.body_retained, headers=reply.headers, body=reply.body)

    def json(self) -> Any:
        """None if the body is not JSON."""
        return load_json(self.body)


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


@dataclass(frozen=True)
class Disclosure(_Record):
    name: str
    value: str = field(repr=False)


def replay_facts(reply: Reply) -> dict[str, Any]:
    return {
        "operation_id": reply.operation_id,
        "replayed": reply.headers.get("Idempotency-Replayed") == "true",
        "expires_at": _time(reply.headers.get("Idempotency-Expires-At")),
        "status": reply.status,
    }


def _is_captured(reply: Reply) -> bool:
    return reply.headers.get("Onceward-Captured") == "true"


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
