"""What an SDK is told about a call: the provider's own reply, or our error in the provider's shape."""

import json
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from blueprints.gateway.answers import unfinished
from blueprints.gateway.sdk.dialects import Dialect
from ledger.calls.admission import Admission
from ledger.calls.results import open_message_id
from ledger.calls.states import State
from ledger.calls.submission import CallRequest, take_result
from ledger.store.store import Store
from schemas.errors import ApiError, Retry
from schemas.messages import Reply


def native_answer(store: Store, dialect: Dialect, request: CallRequest, admission: Admission) -> Reply:
    call = admission.call
    if call.state not in (State.SUCCEEDED, State.FAILED):
        return native_error(dialect, unfinished(request, admission))
    result = take_result(store, admission)
    reply = result.native or result.answer
    if call.state == State.FAILED:
        error = _own_error(reply)
        return reply if error is None else native_error(dialect, error)
    if "onceward-body-retained" in reply.headers:
        # An SDK cannot read our notice, and would report a sent message as an error.
        return dialect.provider.imitate(request.facts["payload"], open_message_id(store.sealer, call), call.created_at)
    return reply


def native_error(dialect: Dialect, error: ApiError) -> Reply:
    reply = dialect.refusal(error)
    # Some SDKs' exceptions keep the headers and drop the body.
    headers = {
        "onceward-error-code": error.code,
        "onceward-error-retry": error.retry,
        "onceward-error-state": error.details.get("state"),
        "operation-id": error.details.get("operation_id"),
        "www-authenticate": dialect.challenge if error.status == 401 else None,
    }
    return replace(reply, headers=reply.headers | {name: str(value) for name, value in headers.items() if value})


def _own_error(stored: Reply) -> ApiError | None:
    """A failure that the gateway wrote, such as a halt. No provider's error has `retry`."""
    with suppress(ValueError):
        match json.loads(stored.body):
            case {"code": str(code), "message": str(message), "retry": str(retry), **rest}:
                details: dict[str, Any] = {str(name): value for name, value in rest.items()}
                return ApiError(code, message, status=stored.status, retry=Retry(retry), **details)
    return None
