"""Twilio's fields as a form and as JSON. Both are read into the typed values that JSON would hold."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

from schemas.documents import dump_json, parse_json
from schemas.errors import ApiError
from workers.providers.base import Payload

# Fingerprints depend on these sets, so they do not follow the schema when it changes.
LISTS = {"MediaUrl", "PersistentAction"}
FLAGS = {"ProvideFeedback", "ForceDelivery", "SmartEncoded", "ShortenUrls", "SendAsMms"}
NUMBERS = {"Attempt", "ValidityPeriod", "MaxPrice"}
PHONES = {"To", "From", "FallbackFrom"}

_NUMBER = re.compile(r"-?[0-9]{0,18}\.?[0-9]{1,18}")
# A form turns an unescaped + into a space.
_LOST_PLUS = re.compile(r"([a-z]++:)? ([0-9]++)")


def read_fields(document: Payload) -> Payload:
    """A value that does not fit its field is left for validation to name. An empty one counts as absent."""
    fields = {name: _read_field(name, value) for name, value in document.items()}
    return {name: value for name, value in fields.items() if value not in (None, "", [], [""])}


def write_form(payload: Payload) -> bytes:
    pairs = (
        (name, item if isinstance(item, str) else dump_json(item))
        for name, value in payload.items()
        for item in (value if name in LISTS else [value])
    )
    return urlencode(list(pairs)).encode()


def _read_field(name: str, value: Any) -> Any:
    if name in LISTS:
        return [value] if isinstance(value, str) else value
    match value:
        case str(text) | [str(text)]:
            return _read_text(name, text)
    return value


def _read_text(name: str, text: str) -> Any:
    if name in FLAGS:
        return {"true": True, "false": False}.get(text.lower(), text)
    if name in NUMBERS and _NUMBER.fullmatch(text):
        return Decimal(text) if "." in text else int(text)
    if name in PHONES and (found := _LOST_PLUS.fullmatch(text)):
        return f"{found[1] or ''}+{found[2]}"
    if name == "ContentVariables":
        with suppress(ApiError):
            if isinstance(variables := parse_json(text.encode()), dict):
                return variables
    return text
