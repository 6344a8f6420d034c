"""What every email and SMS provider offers. A provider builds requests and reads replies, and does no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, Literal

from marshmallow import Schema

from schemas.accounts import Account
from schemas.evidence import Evidence
from schemas.messages import Reply, Request

Payload = dict[str, Any]
# Makes one request on a provider's behalf, and raises when no reply comes.
Ask = Callable[[Request], Reply]


class Cause(Enum):
    REQUEST = auto()
    RATE_LIMIT = auto()
    CREDENTIALS = auto()


@dataclass(frozen=True, slots=True)
class Accepted:
    message_id: str


@dataclass(frozen=True, slots=True)
class Refused:
    """The provider said, in its own error format, that it did not take the message."""

    cause: Cause
    code: str
    message: str


# None: the reply proves nothing either way.
Verdict = Accepted | Refused | None


class SendProvider(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    kind: ClassVar[Literal["email", "sms"]]
    route: ClassVar[str]
    request_schema: ClassVar[Schema]
    credentials_schema: ClassVar[Schema]
    # A valid request, for the API reference.
    example: ClassVar[Payload]
    takes_forms: ClassVar[bool] = False
    # Reply headers that are stored and replayed, besides Content-Type and Retry-After.
    kept_headers: ClassVar[frozenset[str]] = frozenset()

    def normalize(self, document: Payload) -> Payload:
        """Bring equivalent encodings to one form, filling in no default and refusing nothing.

        Fingerprints are taken of the result, so a change here turns honest retries into conflicts.
        """
        return document

    def validate(self, payload: Payload, account: Account | None) -> None:
        """Raise marshmallow's `ValidationError`. A capture may have no account."""
        self.request_schema.load(payload)

    @abstractmethod
    def build(self, payload: Payload, account: Account, operation_id: str) -> Request:
        """The request, with the operation id wherever that displaces nothing of the user's."""

    @abstractmethod
    def classify(self, reply: Reply) -> Verdict:
        """Never raises, whatever the reply holds."""

    @abstractmethod
    def invent_message_id(self, operation_id: str) -> str:
        """An id in the provider's format, for a capture."""

    @abstractmethod
    def imitate(self, payload: Payload, message_id: str | None, now_ms: int) -> Reply:
        """The provider's success reply, for a capture or for a send whose own reply was lost."""

    def search(self, payload: Payload, account: Account, operation_id: str, since_ms: int, ask: Ask) -> list[Evidence]:
        """Look for a send in the provider's records, by GET alone. Finding nothing proves nothing."""
        return []
