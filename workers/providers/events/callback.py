"""What the readers share: a callback as it arrived, and the way from its loose values to evidence."""

import hmac
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cryptography.exceptions import InvalidSignature

from schemas.accounts import Account
from schemas.errors import ApiError
from schemas.evidence import Evidence, Kind
from workers.providers.json_api import status_word, storable_id


@dataclass(frozen=True, slots=True)
class Callback:
    query: str
    # Names are lower case.
    headers: dict[str, str]
    body: bytes


class UnverifiedError(Exception):
    """Nothing shows that the provider sent this. The argument is a word for why, for the log alone."""


def configured(account: Account, field: str) -> str:
    if not (value := account.credentials.get(field)):
        raise UnverifiedError(f"no_{field}")
    return str(value)


@contextmanager
def verifying(*failures: type[Exception]) -> Iterator[None]:
    """What is too malformed to check is refused like what fails the check."""
    failures += (InvalidSignature, ValueError, ApiError)
    try:
        yield
    except failures:
        raise UnverifiedError("bad_signature") from None


def same_secret(given: str, expected: str) -> bool:
    return given.isascii() and hmac.compare_digest(given, expected)


def evidence(
    kind: Kind | None, *, event_id: Any, operation_id: str | None, message_id: Any, status: Any
) -> Evidence | None:
    """None for an event of no known kind, or one that names no message."""
    message_id = storable_id(message_id)
    if kind and storable_id(event_id) and (operation_id or message_id):
        return Evidence(kind, event_id, operation_id, message_id, status_word(status))
    return None
