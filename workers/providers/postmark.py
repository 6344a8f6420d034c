"""Postmark: one email, with or without a template."""

from typing import ClassVar

from schemas.accounts import Account
from schemas.messages import Reply, Request, json_reply
from schemas.providers.postmark import PostmarkCredentials, PostmarkEmail, uses_template
from workers.providers.base import Cause, Payload, Refused, Verdict
from workers.providers.json_api import JsonApiProvider, acceptance, post_json, refusal, utc_time

ORIGIN = "https://api.postmarkapp.com"
BAD_TOKEN = 10
# Under a 200, only a code known to mean refusal is believed.
REFUSAL_CODES = {BAD_TOKEN, 300, 405, 406, 409, 410, 701}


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

    def build(self, payload: Payload, account: Account, operation_id: str) -> Request:
        path = "/email/withTemplate" if uses_template(payload) else "/email"
        headers = {"X-Postmark-Server-Token": account.credentials["server_token"]}
        return post_json((account.base_url or ORIGIN) + path, payload, headers)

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


def _refusal(code: int, document: Payload, *, bad_token: bool) -> Refused:
    return refusal(Cause.CREDENTIALS if bad_token else Cause.REQUEST, code, document.get("Message"))
