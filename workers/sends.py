"""Turns a provider's verdict on an email or SMS into the outcome and the answer that are stored."""

from functools import partial

from ledger.calls.call import Call
from ledger.calls.results import Outcome, Result
from ledger.calls.states import State
from ledger.retry.policies import EMAIL, SMS
from ledger.store.store import Store
from schemas.accounts import Account
from schemas.documents import load_json
from schemas.errors import ApiError
from schemas.messages import Reply, body_not_retained, json_reply, keep_headers
from workers.errand import Errand
from workers.providers import SEND_PROVIDERS
from workers.providers.base import Accepted, Ask, Cause, Payload, Refused, SendProvider

_REFUSAL_STATUS = {Cause.REQUEST: 422, Cause.RATE_LIMIT: 429, Cause.CREDENTIALS: 502}
_REFUSAL_REASON = {Cause.REQUEST: "refused", Cause.RATE_LIMIT: "rate_limited", Cause.CREDENTIALS: "bad_credentials"}
_ALWAYS_KEPT = frozenset({"content-type", "retry-after"})
# For a provider that throttles without saying for how long.
RETRY_AFTER_SECONDS = "1"


def send_errand(call: Call, payload: bytes, account: Account, ask: Ask) -> Errand:
    provider = SEND_PROVIDERS[call.provider]
    request = provider.build(load_json(payload), account, call.id)
    return Errand(request, account.secrets, partial(conclude_send, provider, call.id))


def proven_send(store: Store, call: Call, payload: bytes | None, message_id: str | None) -> Outcome:
    """What a call replays as when it is known to have succeeded, though its own reply never came."""
    if call.policy not in (EMAIL.name, SMS.name):
        return Outcome(State.SUCCEEDED, result=Result(body_not_retained(call.id, State.SUCCEEDED, 200)))
    provider = SEND_PROVIDERS[call.provider]
    native = provider.imitate(load_json(payload or b"{}"), message_id, call.created_at)
    return _success(provider, call.id, message_id, native, "proven")


def conclude_send(provider: SendProvider, call_id: str, reply: Reply) -> Outcome:
    verdict = provider.classify(reply)
    native = keep_headers(reply, _ALWAYS_KEPT | provider.kept_headers)
    if isinstance(verdict, Accepted):
        return _success(provider, call_id, verdict.message_id, native, "accepted")
    if isinstance(verdict, Refused):
        result = Result(native) if provider.kind == "sms" else Result(_mail_failure(call_id, verdict, native), native)
        return Outcome(State.FAILED, _REFUSAL_REASON[verdict.cause], result)
    return Outcome(State.UNKNOWN, f"http_{reply.status}")


def capture_send(provider: SendProvider, payload: Payload, now_ms: int, call_id: str) -> Outcome:
    message_id = provider.invent_message_id(call_id)
    return _success(provider, call_id, message_id, provider.imitate(payload, message_id, now_ms), "captured")


def _success(provider: SendProvider, call_id: str, message_id: str | None, native: Reply, reason: str) -> Outcome:
    if provider.kind == "sms":
        return Outcome(State.SUCCEEDED, reason, Result(native), message_id)
    status = "captured" if reason == "captured" else "sent"
    answer = {"operation_id": call_id, "provider": provider.name, "status": status, "message_id": message_id}
    return Outcome(State.SUCCEEDED, reason, Result(json_reply(200, answer), native), message_id)


def _mail_failure(call_id: str, refusal: Refused, native: Reply) -> Reply:
    blamed = "the gateway's credentials" if refusal.cause is Cause.CREDENTIALS else "the message"
    error = ApiError(
        "mail_send_failed",
        f"The provider refused {blamed}: {refusal.message}",
        operation_id=call_id,
        state=State.FAILED,
        provider_status=native.status,
        provider_code=refusal.code,
    )
    throttled = refusal.cause is Cause.RATE_LIMIT
    headers = {"retry-after": native.headers.get("retry-after", RETRY_AFTER_SECONDS)} if throttled else {}
    return json_reply(_REFUSAL_STATUS[refusal.cause], error.body(), headers)
