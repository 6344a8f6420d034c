"""An operator settles unknown calls by hand."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ledger.access.audit import Actor
from ledger.access.callers import LockedCallers
from ledger.calls.call import SELECT_CALLS, Call
from ledger.calls.changes import Changes, changing
from ledger.calls.evidence import BY_OPERATOR, Success
from ledger.calls.lookup import read_payload
from ledger.calls.results import Outcome
from ledger.calls.selection import Scope
from ledger.calls.states import State
from ledger.calls.tables import calls
from ledger.store.store import Store
from schemas.capabilities import RESOLVE, require
from schemas.errors import ApiError


@dataclass(frozen=True, slots=True)
class Ruling:
    actor: Actor
    verdict: Literal["sent", "not-sent"]
    reason: str
    worker_is_dead: bool = False
    message_id: str | None = None


def resolve(
    store: Store, scope: Scope, attempts: Mapping[str, int], ruling: Ruling, success: Success
) -> dict[str, Call | ApiError]:
    """Rule on each call, given the attempt that was examined. One transaction, and one answer per call."""
    own = SELECT_CALLS.where(calls.c.id.in_(attempts), *scope.conditions()).order_by(calls.c.id)
    sent: dict[str, Outcome] = {}
    if ruling.verdict == "sent":
        for call in (Call(*row) for row in store.database.rows(own)):
            sent[call.id] = success(call, read_payload(store, call), ruling.message_id)
    answers: dict[str, Call | ApiError] = {}
    with changing(store) as changes:
        if scope.key_id is not None:
            require(LockedCallers(store, changes.connection, [scope.key_id]).get(scope.key_id).grants, RESOLVE)
        found = {call.id: call for call in changes.lock_matching(own.with_for_update(of=calls))}
        for call_id, attempt in attempts.items():
            try:
                answers[call_id] = _resolve_one(changes, found.get(call_id), attempt, ruling, sent.get(call_id))
            except ApiError as refusal:
                answers[call_id] = refusal
    return answers


def _resolve_one(changes: Changes, call: Call | None, attempt: int, ruling: Ruling, sent: Outcome | None) -> Call:
    if call is None or (ruling.verdict == "sent" and sent is None):
        raise ApiError("not_found", "There is no such operation here.")
    if call.state != State.UNKNOWN:
        raise _refusal("operation_not_unknown", f"The operation is {call.state}, so there is nothing to resolve.", call)
    if call.attempt != attempt:
        raise _refusal(
            "attempt_mismatch", f"The attempt in doubt is {call.attempt}, not {attempt}. Examine that one.", call
        )
    if sent is not None:
        outcome = Outcome(State.SUCCEEDED, BY_OPERATOR, sent.result, sent.message_id)
    else:
        if call.owner_token is not None and not ruling.worker_is_dead:
            message = "Its worker has reported nothing, and could still send. Confirm that the worker is dead."
            raise _refusal("attempt_still_owned", message, call)
        call.owner_token, call.overruled_attempt = None, attempt
        outcome = Outcome(State.UNSENT, BY_OPERATOR)
    changes.move(call, outcome, {"actor": ruling.actor.name, "reason": ruling.reason})
    verdict = {"as": ruling.verdict, "worker_is_dead": ruling.worker_is_dead}
    changes.audit(
        ruling.actor, "operation.resolved", operation_id=call.id, attempt=attempt, reason=ruling.reason, **verdict
    )
    return call


def _refusal(code: str, message: str, call: Call) -> ApiError:
    return ApiError(code, message, operation_id=call.id, state=call.state)
