"""Reads an idempotency key from its header."""

import re

from schemas.errors import ApiError
from schemas.limits import KEY_BYTES_MAX

_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')
_REPEATED = re.compile(r"(.{1,512}?)(?:, \1)++")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")


def parse_key(lines: list[bytes], *, in_characters: bool = False) -> str:
    """`lines` holds the value of each key header that was sent."""
    keys = {_parse_line(line) for line in lines}
    if len(keys) > 1:
        raise invalid_key("The request has different idempotency keys in its headers. Send one.")
    key = keys.pop()
    if len(key if in_characters else key.encode()) > KEY_BYTES_MAX:
        raise invalid_key(
            f"The idempotency key is longer than {KEY_BYTES_MAX} {'characters' if in_characters else 'bytes'}."
        )
    return key


def invalid_key(message: str) -> ApiError:
    return ApiError("invalid_idempotency_key", message)


def _parse_line(line: bytes) -> str:
    try:
        text = line.decode()
    except UnicodeDecodeError:
        raise invalid_key("The idempotency key is not valid UTF-8.") from None
    # Again after unquoting, so that a key means the same with quotes and without.
    key = _unfold(_unquote(_unfold(text)))
    if not key:
        raise invalid_key("The idempotency key is blank.")
    if _CONTROL.search(key):
        raise invalid_key("The idempotency key holds a control character.")
    return key


def _unfold(text: str) -> str:
    """Proxies and HTTP libraries fold a repeated header into one line: "abc, abc"."""
    text = text.strip(" \t")
    repeated = _REPEATED.fullmatch(text)
    return repeated[1] if repeated else text


def _unquote(text: str) -> str:
    quoted = _QUOTED.fullmatch(text)
    return re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else text
