"""HTTP messages as plain values, so that providers can build and read them without I/O."""

from typing import Any

import msgspec

from schemas.documents import dump_json
from schemas.errors import ApiError


class Request(msgspec.Struct, frozen=True):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes = b""


class Reply(msgspec.Struct, frozen=True):
    """Header names are lower case. Replies are stored, so a field is never renamed."""

    status: int
    headers: dict[str, str]
    body: bytes


def json_reply(status: int, document: Any, headers: dict[str, str] | None = None) -> Reply:
    return Reply(status, {"content-type": "application/json", **(headers or {})}, dump_json(document))


def error_reply(error: ApiError) -> Reply:
    return json_reply(error.status, error.body(), error.headers())
