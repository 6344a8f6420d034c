"""Times as people write them."""

import re
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

from schemas.errors import invalid_field


def parse_time(name: str, text: str) -> int:
    """Unix milliseconds. `name` is the field to blame."""
    return round(_unix_seconds(name, text) * 1000)


def _unix_seconds(name: str, text: str) -> float:
    if digits := re.fullmatch(r"([0-9]+)(\.[0-9]+)?", text):
        if len(digits[1]) > 10:
            raise invalid_field(name, "Too large for Unix seconds. Is it in milliseconds?")
        return float(text)
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(text.upper())
            if moment.tzinfo is None:
                raise invalid_field(name, "The time has no zone. End it with Z or an offset such as +01:00.")
            return moment.timestamp()
    raise invalid_field(name, "Use RFC 3339 (2030-01-31T12:00:00Z), an HTTP date, or Unix seconds.")
