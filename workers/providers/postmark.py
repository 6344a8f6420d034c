"""Postmark: one email, with or without a template."""

from typing import ClassVar
from urllib.parse import urlencode

from schemas.accounts import Account
from schemas.evidence import Evidence
from schemas.messages import Reply, Request, json_reply
from schemas.providers.postmark import METADATA_ENTRIES_MAX, PostmarkCredentials, PostmarkEmail, uses_template
from workers.providers.base import Ask, Cause, Payload, Refused, Verdict
from workers.providers.json_api import (
    JsonApiProvider,
    acceptance,
    get_json,
    objects,
    post_json,
    read_object,
    refusal,
    storable_id,
    utc_time,
)
from workers.providers.stamps import StampField, read_stamp

ORIGIN = "https://api.postmarkapp.com"
BAD_TOKEN = 10
# Under a 200, only a code known to mean refusal is believed.
REFUSAL_CODES = {BAD_TOKEN, 300, 405, 406, 409, 410, 701}
METADATA = StampField("Metadata", METADATA_ENTRIES_MAX)
DEFAULT_STREAM = "outbound"
SEARCH_PAGE_SIZE = 50


class Postmark(JsonApiProvider):
    name = "postmark"
    title = "Postmark"
    kind = "email"
    route = "/send/postmark"
    request_schema = PostmarkEmail()
    credentials_schema = PostmarkCredentials()
    example: ClassVar[Payload] = {
        "From": "shop@example.com",
        "To": "ada@example.com",
        "Subject": "Your receipt",
        "TextBody": "Thank you.",
    }

    def validate(self, payload: Payload, account: Account | None) -> None:
        super().validate(payload, account)
        METADATA.check(payload)

    def normalize(self, document: Payload) -> Payload:
        """postmark-python adds these to a message that has none, which would make it another message."""
        padding: Payload = {"Headers": [], "Attachments": [], "Metadata": {}}
        return dict(field for field in document.items() if field not in padding.items())

    def build(self, payload: Payload, account: Account, operation_id: str) -> Request:
        path = "/email/withTemplate" if uses_template(payload) else "/email"
        return post_json((account.base_url or ORIGIN) + path, METADATA.stamp(payload, operation_id), _login(account))

    def read_success(self, document: Payload) -> Verdict:
        # While Postmark is delayed, it accepts messages with no ErrorCode at all.
        match document.get("ErrorCode"):
            case 0 | None:
                return acceptance(document.get("MessageID"))
            case int(code) if code in REFUSAL_CODES:
                return _refusal(code, document, bad_token=code == BAD_TOKEN)
        return None

    def read_error(self, reply: Reply, document: Payload) -> Refused | None:
        code = document.get("ErrorCode")
        if type(code) is not int or code == 0:
            return None
        return _refusal(code, document, bad_token=code == BAD_TOKEN or reply.status == 401)

    def imitate(self, payload: Payload, message_id: str | None, now_ms: int) -> Reply:
        # Postmark's SDK cannot read null in any of these.
        document = {
            "To": payload.get("To") or "",
            "SubmittedAt": utc_time(now_ms),
            "MessageID": message_id or "",
            "ErrorCode": 0,
            "Message": "OK",
        }
        return json_reply(200, document)

    def search(self, payload: Payload, account: Account, operation_id: str, since_ms: int, ask: Ask) -> list[Evidence]:
        if (name := METADATA.free_name(payload)) is None:
            return []
        stream = payload.get("MessageStream") or DEFAULT_STREAM
        query = {"count": SEARCH_PAGE_SIZE, "offset": 0, "messagestream": stream, f"metadata_{name}": operation_id}
        reply = ask(get(account, f"/messages/outbound?{urlencode(query)}"))
        messages = objects(read_object(reply.body).get("Messages")) if reply.status == 200 else []
        # The filter may have been ignored, or have matched an entry that a caller wrote.
        ours = (message for message in messages if read_stamp(message.get("Metadata")) == operation_id)
        message_ids = (storable_id(message.get("MessageID")) for message in ours)
        return [Evidence("accepted", message_id, operation_id, message_id) for message_id in message_ids if message_id]


def get(account: Account, target: str) -> Request:
    return get_json((account.base_url or ORIGIN) + target, _login(account))


def _login(account: Account) -> dict[str, str]:
    return {"X-Postmark-Server-Token": account.credentials["server_token"]}


def _refusal(code: int, document: Payload, *, bad_token: bool) -> Refused:
    return refusal(Cause.CREDENTIALS if bad_token else Cause.REQUEST, code, document.get("Message"))
