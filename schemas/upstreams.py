"""A guarded upstream as its operator registers it, and the headers that cross a guard."""

import re
from typing import Any
from urllib.parse import urlsplit

from marshmallow import Schema, ValidationError, fields, validate

REQUEST_HEADERS = frozenset(
    {
        *("accept", "accept-language", "content-type", "content-encoding", "content-language"),
        *("if-match", "if-none-match", "if-modified-since", "if-unmodified-since", "range"),
    }
)
REPLY_HEADERS = frozenset(
    {
        *("content-type", "content-encoding", "content-language", "content-disposition", "content-range"),
        *("location", "content-location", "link", "etag", "last-modified", "allow", "retry-after"),
        *("request-id", "x-request-id", "ratelimit", "ratelimit-policy"),
        *(f"{prefix}ratelimit-{part}" for prefix in ("", "x-") for part in ("limit", "remaining", "reset")),
    }
)

_FRAMING = frozenset(
    {"content-length", "transfer-encoding", "connection", "upgrade", "te", "expect", "accept-encoding"}
)
# Credentials, and the headers in which the gateway itself speaks.
_NEVER_PASSED = _FRAMING | {"host", "authorization", "proxy-authorization", "cookie", "set-cookie", "operation-id"}
_NEVER_PASSED_PREFIXES = ("x-gm-", "onceward-", "idempotency-replayed", "idempotency-expires")
_PUBLIC_HEADERS = REQUEST_HEADERS | {"host", "user-agent", "origin", "referer"}

_is_header_name = validate.Regexp(r"[A-Za-z0-9_-]{1,100}\Z", error="Not a header name.")


def _check_stored(name: str) -> None:
    if _is_header_name(name).lower() in _FRAMING:
        raise ValidationError("The gateway sets this header itself.")


def _check_passed(name: str) -> None:
    if _is_header_name(name).lower() in _NEVER_PASSED or name.lower().startswith(_NEVER_PASSED_PREFIXES):
        raise ValidationError(f"{name} never crosses the gateway.")


class UpstreamSchema(Schema):
    headers = fields.Dict(
        fields.String(validate=_check_stored),
        fields.String(validate=validate.Regexp(r"[ -~]{0,8000}\Z", error="Must be printable ASCII on one line.")),
        load_default=dict,
    )
    # Parts of the headers or the base path that are no secret, and so are left in replies.
    public = fields.List(fields.String(), load_default=list)
    pass_headers = fields.List(fields.String(validate=_check_passed), load_default=list)


def passed_headers(upstream: dict[str, Any]) -> set[str]:
    return {name.lower() for name in upstream["pass_headers"]}


def stored_secrets(upstream: dict[str, Any], base_url: str) -> list[str]:
    """What must not come back to a caller: the stored headers' values, and any token in the base URL's path."""
    values = [value for name, value in upstream["headers"].items() if name.lower() not in _PUBLIC_HEADERS]
    words = [word for value in values for word in re.split(r"[\s;,=\"]+", value)]
    # A chat service's webhook keeps its secret there. A long word with no digit or capital is only a name.
    segments = [part for part in urlsplit(base_url).path.split("/") if len(part) >= 16 and re.search(r"[0-9A-Z]", part)]
    return [text for text in (*words, *segments) if text not in upstream.get("public", ())]
