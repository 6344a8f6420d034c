"""What a caller is told about a call, in each state."""

from msgspec.structs import replace

from ledger.calls.admission import Admission
from ledger.calls.call import Call
from ledger.calls.recovery import NOT_STARTED_IN_TIME
from ledger.calls.states import IN_FLIGHT, State
from ledger.calls.submission import CallRequest, take_result
from ledger.store.clock import iso
from ledger.store.store import Store
from schemas.errors import ApiError, Retry
from schemas.messages import Reply, error_reply, json_reply


def answer(store: Store, request: CallRequest, admission: Admission) -> Reply:
    call, is_repeat = admission
    if request.respond_async and not is_repeat:
        headers = {"location": f"/operations/{call.id}", "preference-applied": "respond-async"}
        return json_reply(202, {"operation_id": call.id, "state": call.state}, headers)
    if call.sealed_result is None and call.state not in (State.SUCCEEDED, State.FAILED):
        return error_reply(unfinished(request, admission))
    stored = take_result(store, admission).answer
    if is_repeat and call.state == State.FAILED and (status := request.policy.failure_replay_status):
        return replace(stored, status=status, headers={"content-type": "application/json"})
    return stored


def operation_headers(request: CallRequest, admission: Admission) -> dict[str, str]:
    call, is_repeat = admission
    headers = identifying_headers(call)
    if request.key is not None:
        headers["idempotency-replayed"] = "true" if is_repeat else "false"
        if call.expires_at is not None:
            headers["idempotency-expires-at"] = iso(call.expires_at)
    return headers


def identifying_headers(call: Call) -> dict[str, str]:
    return {"operation-id": call.id, "onceward-captured": "true"} if call.is_captured else {"operation-id": call.id}


def unfinished(request: CallRequest, admission: Admission) -> ApiError:
    """For a call that has no result: it is running, in doubt or unsent."""
    call, is_repeat = admission
    if call.state == State.UNSENT:
        late = call.reason == NOT_STARTED_IN_TIME.reason
        cause = "The call did not start in time" if late else f"The provider was not reached ({call.reason})"
        message = f"{cause}, so nothing was sent. The same key may try again."
        return ApiError("provider_unreachable", message, operation_id=call.id, state=call.state)
    if call.state in IN_FLIGHT:
        state, status = "in_progress", 504
        # Without a key, a repeat would be a second call.
        retry = Retry.RECONCILE if request.key is None else Retry.SAME_KEY
        advice = "Look the operation up" if request.key is None else "Repeat the request under the same key"
        message = f"The call is accepted and still running. {advice} for its outcome."
    else:
        state, status, retry = "unknown", 502, Retry.RECONCILE
        message = f"The provider may or may not have acted ({call.reason}). {request.doubt_advice}"
    code = request.policy.indeterminate_code
    return ApiError(code, message, status=409 if is_repeat else status, retry=retry, operation_id=call.id, state=state)
