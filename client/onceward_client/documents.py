"""JSON in which no number is rounded."""

import json
from base64 import b64encode
from collections.abc import Mapping
from decimal import Decimal
from typing import Any


def dump_json(document: object) -> bytes:
    return _text(document).encode()


def load_json(body: bytes) -> Any:
    """None if the body is not JSON."""
    try:
        return json.loads(body, parse_float=Decimal)
    except ValueError:
        return None


def _text(value: object) -> str:
    # The json module can write a Decimal only as a float or as a string, so the containers are walked here.
    match value:
        case Mapping():
            return "{" + ",".join(f"{_name(name)}:{_text(member)}" for name, member in value.items()) + "}"
        case list() | tuple():
            return "[" + ",".join(map(_text, value)) + "]"
        case bytes() | bytearray() | memoryview():
            return f'"{b64encode(value).decode()}"'
        case Decimal():
            if not value.is_finite():
                raise ValueError(f"{value} is not a JSON number.")
            return str(value)
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"A payload's keys must be str, not {type(name).__name__}.")
    return _text(name)
