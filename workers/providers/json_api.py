"""What the providers share: JSON replies, and what a status code can and cannot prove."""

import json
import re
from abc import abstractmethod
from datetime import UTC, datetime
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from schemas.documents import dump_json
from schemas.messages import Reply, Request
from workers.providers.base import Accepted, Cause, Payload, Refused, SendProvider, Verdict

CODE_CHARS_MAX = 100
MESSAGE_CHARS_MAX = 1000

_MESSAGE_ID = re.compile(r"[!-~]{1,128}")


class JsonApiProvider(SendProvider):
    def classify(self, reply: Reply) -> Verdict:
        document = _read_object(reply.body)
        if 200 <= reply.status < 300:
            return self.read_success(document)
        # A timeout, a redirect or a server error may come after the message was taken.
        if reply.status == 408 or not 400 <= reply.status < 500:
            return None
        error = self.read_error(reply, document)
        if reply.status == 429:
            code, message = (error.code, error.message) if error else ("429", "Too many requests.")
            return Refused(Cause.RATE_LIMIT, code, message)
        return error

    @abstractmethod
    def read_success(self, document: Payload) -> Verdict:
        """Judge a 2xx. The document is empty when the body is not a JSON object."""

    @abstractmethod
    def read_error(self, reply: Reply, document: Payload) -> Refused | None:
        """Judge a 4xx. One that is not in the provider's format may come from a proxy, and proves nothing."""

    def invent_message_id(self, operation_id: str) -> str:
        return str(uuid5(NAMESPACE_OID, operation_id))


def post_json(url: str, payload: Payload, headers: dict[str, str]) -> Request:
    json_headers = {"Content-Type": "application/json", "Accept": "application/json"}
    return Request("POST", url, json_headers | headers, dump_json(payload))


def acceptance(message_id: Any) -> Accepted | None:
    return Accepted(message_id) if isinstance(message_id, str) and _MESSAGE_ID.fullmatch(message_id) else None


def refusal(cause: Cause, code: str | int, message: Any) -> Refused:
    text = message if isinstance(message, str) else ""
    return Refused(cause, _printable(str(code)[:CODE_CHARS_MAX]), _printable(text[:MESSAGE_CHARS_MAX]))


def utc_time(now_ms: int) -> datetime:
    return datetime.fromtimestamp(now_ms / 1000, UTC)


def _read_object(body: bytes) -> Payload:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
