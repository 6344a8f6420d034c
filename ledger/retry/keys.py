"""Reads an idempotency key from its header."""

import re

from schemas.errors import ApiError
from schemas.limits import KEY_BYTES_MAX

_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")


def parse_key(lines: list[bytes]) -> str:
    """`lines` holds the value of each key header that was sent."""
    keys = {_parse_line(line) for line in lines}
    if len(keys) > 1:
        raise invalid_key("The request has different idempotency keys in its headers. Send one.")
    return keys.pop()


def invalid_key(message: str) -> ApiError:
    return ApiError("invalid_idempotency_key", message)


def _parse_line(line: bytes) -> str:
    try:
        text = line.decode()
    except UnicodeDecodeError:
        raise invalid_key("The idempotency key is not valid UTF-8.") from None
    # Proxies and HTTP libraries fold a repeated header into one line, with commas.
    copies = {_unquote(copy) for copy in text.split(",")}
    key = copies.pop() if len(copies) == 1 else _unquote(text)
    if not key:
        raise invalid_key("The idempotency key is blank.")
    if _CONTROL.search(key):
        raise invalid_key("The idempotency key holds a control character.")
    if len(key.encode()) > KEY_BYTES_MAX:
        raise invalid_key(f"The idempotency key is longer than {KEY_BYTES_MAX} bytes.")
    return key


def _unquote(text: str) -> str:
    text = text.strip(" \t")
    quoted = _QUOTED.fullmatch(text)
    return re.sub(r"\\(.)", r"\1", quoted[1]).strip(" \t") if quoted else text
