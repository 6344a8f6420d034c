"""Resend: one email."""

from typing import ClassVar

from schemas.accounts import Account
from schemas.messages import Reply, Request, json_reply
from schemas.providers.resend import ResendCredentials, ResendEmail
from workers.providers.base import Cause, Payload, Refused, Verdict
from workers.providers.json_api import JsonApiProvider, acceptance, bearer, post_json, refusal
from workers.providers.stamps import StampField

ORIGIN = "https://api.resend.com"
TAGS = StampField("tags", 75, ("name", "value"))


class Resend(JsonApiProvider):
    name = "resend"
    title = "Resend"
    kind = "email"
    route = "/send/resend"
    request_schema = ResendEmail()
    credentials_schema = ResendCredentials()
    example: ClassVar[Payload] = {
        "from": "shop@example.com",
        "to": ["ada@example.com"],
        "subject": "Your receipt",
        "text": "Thank you.",
    }

    def validate(self, payload: Payload, account: Account | None) -> None:
        super().validate(payload, account)
        TAGS.check(payload)

    def build(self, payload: Payload, account: Account, operation_id: str) -> Request:
        headers = bearer(account) | {"Idempotency-Key": operation_id}
        return post_json(f"{account.base_url or ORIGIN}/emails", TAGS.stamp(payload, operation_id), headers)

    def read_success(self, document: Payload) -> Verdict:
        return acceptance(document.get("id"))

    def read_error(self, reply: Reply, document: Payload) -> Refused | None:
        match document:
            # Both of Resend's 409s point to another request that may have been accepted.
            case {"name": str(name), "message": str(message)} if reply.status != 409:
                # A bad key may also come as a validation_error, the name that an unverified domain gets.
                bad_key = reply.status == 401 or name.endswith("_api_key") or "API key is invalid" in message
                return refusal(Cause.CREDENTIALS if bad_key else Cause.REQUEST, name, message)
        return None

    def imitate(self, payload: Payload, message_id: str | None, now_ms: int) -> Reply:
        return json_reply(200, {"id": message_id})
