"""Reads the request that a caller wants passed on, and keeps it below the provider's base path."""

import re
from collections.abc import Iterable
from urllib.parse import unquote
from wsgiref.types import WSGIEnvironment

from urllib3.util import SKIP_HEADER

from blueprints.exchange import read_body
from schemas.errors import invalid_field
from schemas.messages import Forward

# Servers differ in how often they decode a path, and in whether "\" and ";" end a segment.
_DECODINGS_MAX = 3
_ESCAPES_BASE = re.compile(r"[/\\]\.\.? *(?:[/\\;?#]|\Z)|\A[/\\]{2}|[\x00-\x1f\x7f]")


def read_forward(environ: WSGIEnvironment, prefix: str, header_names: Iterable[str]) -> Forward:
    """The path and query are taken from the raw target, because decoding them would change their meaning."""
    target = environ["RAW_URI"]
    path, _, query = target.removeprefix(prefix).partition("?")
    if not target.startswith(prefix) or path[:1] not in ("", "/") or "#" in target:
        raise invalid_field("path", f"Must begin with {prefix}/, unescaped, and have no fragment.")
    decoded = path
    for _ in range(_DECODINGS_MAX):
        decoded = unquote(decoded)
    if _ESCAPES_BASE.search(decoded) or decoded != unquote(decoded):
        raise invalid_field(
            "path",
            "May not begin with //, hold a control character or a . or .. segment, or be escaped many times over.",
        )
    headers = {name: value for name in header_names if (value := environ.get(_wsgi_name(name))) is not None}
    for name in headers:
        # Our HTTP library takes this value for an instruction, and would fail in mid-request.
        if headers[name] == SKIP_HEADER:
            raise invalid_field(name, "This value cannot be forwarded.")
    return Forward(environ["REQUEST_METHOD"], path, query, headers, read_body(environ))


def _wsgi_name(header: str) -> str:
    return "CONTENT_TYPE" if header == "content-type" else f"HTTP_{header.upper().replace('-', '_')}"
