"""The operation id as an entry among a message's tags or metadata, which the provider's events repeat.

A caller may write anything under our name, another operation's id included. So our entry takes a longer name than any
of theirs, by trailing underscores, and only the longest is ever read.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from marshmallow import ValidationError

from schemas.names import is_id
from workers.providers.base import Payload

STAMP = "onceward_id"
# Postmark's limit, the lowest.
NAME_CHARS_MAX = 20

_STAMP_NAME = re.compile(rf"\s*{STAMP}_*\s*", re.IGNORECASE)

Entry = tuple[str, Any]


@dataclass(frozen=True, slots=True)
class StampField:
    name: str
    most: int
    # The keys of an entry's name and value, where the field is a list and not an object.
    pair: tuple[str, str] | None = None

    def free_name(self, payload: Payload) -> str | None:
        """The name that our entry gets. None when the caller's own entries leave no room for it."""
        entries = self._entries(payload)
        longest = max((len(name) for name, _ in _under_our_name(entries)), default=0)
        has_room = len(entries) < self.most and longest < NAME_CHARS_MAX
        return STAMP.ljust(longest + 1, "_") if has_room else None

    def stamp(self, payload: Payload, operation_id: str) -> Payload:
        if (name := self.free_name(payload)) is None:
            return payload
        if self.pair is None:
            return payload | {self.name: (payload.get(self.name) or {}) | {name: operation_id}}
        entry = dict(zip(self.pair, (name, operation_id), strict=True))
        return payload | {self.name: [*(payload.get(self.name) or ()), entry]}

    def check(self, payload: Payload) -> None:
        if self.free_name(payload) is None:
            refuse_imitation(self._entries(payload), self.name)

    def _entries(self, payload: Payload) -> list[Entry]:
        if self.pair is None:
            return list((payload.get(self.name) or {}).items())
        name, value = self.pair
        return [(entry[name], entry[value]) for entry in payload.get(self.name) or ()]


def refuse_imitation(entries: Iterable[Entry], field_name: str) -> None:
    """For a message that goes without our entry, where one of the caller's would be read in its place."""
    if any(is_id(str(value).strip()) for _, value in _under_our_name(entries)):
        raise ValidationError(f"The {STAMP} entry would be taken for the gateway's own. Rename it.", field_name)


def read_stamp(entries: Any) -> str | None:
    """The operation id among the entries that a provider reports, by name. SES puts each value in a list."""
    ours = _under_our_name(entries.items()) if isinstance(entries, dict) else []
    match max(ours, key=lambda entry: len(entry[0]), default=None):
        case (_, str(value) | [str(value)]) if is_id(value):
            return value
    return None


def _under_our_name(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if _STAMP_NAME.fullmatch(entry[0])]
