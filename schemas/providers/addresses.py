"""Email addresses, read only as closely as counting and comparing them needs. The provider judges the rest.

`email.utils.getaddresses` recurses on nested comments, and what it accepts changes between patch releases.
"""

import re
from typing import Any

from marshmallow import ValidationError, fields

from schemas.limits import RECIPIENTS_MAX
from schemas.providers.values import ONE_LINE

# Room for the most recipients, each on a header line of the greatest length.
ADDRESS_TEXT_CHARS_MAX = RECIPIENTS_MAX * 1000

# An unclosed quote runs to the end, which keeps the search linear.
_QUOTE_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"?|\([^()]*+\)')
_MAILBOX = re.compile(r"[^<]*+<\s*+([^\s@<>]++@[^\s@<>]++)\s*+>|([^\s@<>]++@[^\s@<>]++)")
_FORMAT = "Write ada@example.com or Ada <ada@example.com>."


def split_mailboxes(text: str) -> list[str]:
    """The entries of an address list, with comments removed and quoted text emptied."""
    plain = _QUOTE_OR_COMMENT.sub(lambda found: '""' if found[0][0] == '"' else " ", text)
    return [entry for piece in plain.replace(";", ",").split(",") if (entry := piece.strip())]


def read_address(text: str) -> str:
    """The bare address of a single mailbox. A comma in its display name need not be quoted."""
    *name_parts, mailbox = _split_field(text) or [""]
    if any("@" in part for part in name_parts):
        raise ValidationError("Must be one address, not several in one string.")
    return _bare_address(mailbox)


def check_recipient_count(count: int, field_name: str) -> None:
    if count == 0:
        raise ValidationError("Give at least one recipient.", field_name)
    if count > RECIPIENTS_MAX:
        cause = f"The message has {count} recipients, copies included; the limit is {RECIPIENTS_MAX}."
        raise ValidationError(cause, field_name)


class Address(fields.String):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        return read_address(super()._deserialize(value, *args, **kwargs))


class CommaSeparatedAddresses(fields.String):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(value, str):
            raise ValidationError("Must be one string, with commas between the addresses.")
        return [_bare_address(mailbox) for mailbox in _split_field(value)]


def _split_field(text: str) -> list[str]:
    if len(text) > ADDRESS_TEXT_CHARS_MAX:
        raise ValidationError(f"Longer than {ADDRESS_TEXT_CHARS_MAX:,} characters.")
    ONE_LINE(text)
    return split_mailboxes(text)


def _bare_address(mailbox: str) -> str:
    if not (found := _MAILBOX.fullmatch(mailbox)):
        raise ValidationError(f"Not an email address. {_FORMAT}")
    return found[1] or found[2]
