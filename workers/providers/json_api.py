"""What the providers share: JSON replies, and what a status code can and cannot prove."""

import json
import re
from abc import abstractmethod
from datetime import UTC, datetime
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from schemas.accounts import Account
from schemas.documents import dump_json
from schemas.messages import Reply, Request
from workers.providers.base import Accepted, Cause, Payload, Refused, SendProvider, Verdict

CODE_CHARS_MAX = 100
MESSAGE_CHARS_MAX = 1000

_ID = re.compile(r"[!-~]{1,128}")
_STATUS = re.compile(r"[A-Za-z][A-Za-z_. ]{0,63}")


class JsonApiProvider(SendProvider):
    def classify(self, reply: Reply) -> Verdict:
        document = read_object(reply.body)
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


def get_json(url: str, headers: dict[str, str]) -> Request:
    return Request("GET", url, {"Accept": "application/json"} | headers)


def bearer(account: Account) -> dict[str, str]:
    return {"Authorization": f"Bearer {account.credentials['api_key']}"}


def acceptance(message_id: Any) -> Accepted | None:
    return Accepted(message_id) if storable_id(message_id) else None


def storable_id(value: Any) -> str | None:
    return value if isinstance(value, str) and _ID.fullmatch(value) else None


def status_word(value: Any) -> str | None:
    """A provider's name for a state. It is stored in the clear, so nothing that could be an address passes."""
    return value if isinstance(value, str) and _STATUS.fullmatch(value) else None


def refusal(cause: Cause, code: str | int, message: Any) -> Refused:
    text = message if isinstance(message, str) else ""
    return Refused(cause, _printable(str(code)[:CODE_CHARS_MAX]), _printable(text[:MESSAGE_CHARS_MAX]))


def utc_time(now_ms: int) -> datetime:
    return datetime.fromtimestamp(now_ms / 1000, UTC)


def read_object(body: bytes | str) -> Payload:
    """Empty when the body is not a JSON object."""
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def objects(value: Any) -> list[Payload]:
    """The objects in what ought to be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def dig(value: Any, *names: str) -> Any:
    """A member of nested objects. None where the document has another shape."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
