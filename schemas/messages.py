"""HTTP messages as plain values, so that providers can build and read them without I/O."""

from collections.abc import Container
from typing import Any

import msgspec

from schemas.documents import dump_json
from schemas.errors import ApiError, Retry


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


class Forward(msgspec.Struct, frozen=True):
    """A caller's request to a relay or a guarded upstream. It is stored, so a field is never renamed."""

    method: str
    # Both exactly as they were sent. The path lies below the provider's base, and is empty or begins with "/".
    path: str
    query: str
    # Only those that are passed on, in lower case.
    headers: dict[str, str]
    body: bytes

    def to(self, base_url: str, own_headers: dict[str, str]) -> Request:
        headers = self.headers | {name.lower(): value for name, value in own_headers.items()}
        return Request(self.method, base_url + self.path + (self.query and f"?{self.query}"), headers, self.body)


def keep_headers(reply: Reply, allowed: Container[str]) -> Reply:
    return Reply(reply.status, {name: value for name, value in reply.headers.items() if name in allowed}, reply.body)


def body_not_retained(operation_id: str, state: str, status: int) -> Reply:
    done = state == "succeeded"
    advice = {} if done else {"retry": Retry.SAME_KEY if state == "unsent" else Retry.NEW_KEY}
    notice = {
        "code": "body_not_retained",
        "message": f"{'Done' if done else 'Refused'}; the reply's body was not retained.",
        **advice,
        "operation_id": operation_id,
        "state": state,
    }
    return json_reply(status, notice, {"onceward-body-retained": "false"})
