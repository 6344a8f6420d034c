"""Telnyx: one SMS or MMS."""

from typing import ClassVar

from schemas.accounts import Account
from schemas.messages import Reply, Request, json_reply
from schemas.providers.telnyx import TelnyxCredentials, TelnyxMessage, is_mms
from workers.providers.base import Cause, Payload, Refused, Verdict
from workers.providers.callback_urls import reachable_callback_url, stamp_url
from workers.providers.json_api import JsonApiProvider, acceptance, bearer, post_json, refusal, utc_time

ORIGIN = "https://api.telnyx.com"
KEY_REUSED = "10027"
CAUSES = {"10009": Cause.CREDENTIALS, "10011": Cause.RATE_LIMIT, "40318": Cause.RATE_LIMIT}


class Telnyx(JsonApiProvider):
    name = "telnyx"
    title = "Telnyx"
    kind = "sms"
    route = "/telnyx/sms/send"
    request_schema = TelnyxMessage()
    credentials_schema = TelnyxCredentials()
    example: ClassVar[Payload] = {"from": "+12025550100", "to": "+12025550123", "text": "Your order has shipped."}
    kept_headers = frozenset({"x-request-id"})

    def build(self, payload: Payload, account: Account, operation_id: str) -> Request:
        if (url := reachable_callback_url(account)) and _has_room_for_webhook(payload, account):
            payload = payload | {"webhook_url": stamp_url(url, operation_id, account.credentials["api_key"])}
        headers = bearer(account) | {"Idempotency-Key": operation_id}
        return post_json(f"{account.base_url or ORIGIN}/v2/messages", payload, headers)

    def read_success(self, document: Payload) -> Verdict:
        message = document.get("data")
        return acceptance(message.get("id")) if isinstance(message, dict) else None

    def read_error(self, reply: Reply, document: Payload) -> Refused | None:
        match document.get("errors"):
            case [{"code": str(code) | int(code)} as first, *_] as errors:
                # Each of these points to another request that may have been accepted.
                codes = {str(error.get("code")) for error in errors if isinstance(error, dict)}
                if reply.status == 409 or (reply.status == 422 and KEY_REUSED in codes):
                    return None
                cause = Cause.CREDENTIALS if reply.status == 401 else CAUSES.get(str(code), Cause.REQUEST)
                return refusal(cause, code, first.get("detail") or first.get("title"))
        return None

    def imitate(self, payload: Payload, message_id: str | None, now_ms: int) -> Reply:
        message = {
            "record_type": "message",
            "id": message_id,
            "direction": "outbound",
            "type": "MMS" if is_mms(payload) else "SMS",
            "messaging_profile_id": payload.get("messaging_profile_id"),
            "from": {"phone_number": payload.get("from")},
            "to": [{"phone_number": payload.get("to"), "status": "queued"}],
            "text": payload.get("text"),
            "subject": payload.get("subject"),
            "media": [{"url": url} for url in payload.get("media_urls") or ()],
            "webhook_url": payload.get("webhook_url"),
            "webhook_failover_url": payload.get("webhook_failover_url"),
            "received_at": utc_time(now_ms),
            "sent_at": None,
            "completed_at": None,
            "cost": None,
            "tags": [],
            "errors": [],
        }
        return json_reply(200, {"data": message})


def _has_room_for_webhook(payload: Payload, account: Account) -> bool:
    if payload.get("webhook_url") or payload.get("webhook_failover_url") or not account.credentials.get("public_key"):
        return False
    # An event that reaches the message's URL never reaches the profile's, and we cannot see whether that has one.
    return payload.get("use_profile_webhooks") is False or bool(account.credentials.get("replace_profile_webhook"))
