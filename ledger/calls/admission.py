"""The transaction that accepts and charges calls."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select, text

from accounting.meters import Meters
from ledger.access.callers import Caller, LockedCallers
from ledger.calls.call import SELECT_CALLS, Call
from ledger.calls.changes import Changes, changing
from ledger.calls.holds import halted
from ledger.calls.results import Outcome
from ledger.calls.retention import erase_if_expired
from ledger.calls.states import State
from ledger.calls.tables import IS_IN_FLIGHT, calls
from ledger.retry.claims import Claim
from ledger.store.clock import MINUTE
from ledger.store.store import Store
from schemas.errors import ApiError

# A caller who waited and gave up does not expect the message to leave much later.
START_WITHIN_MS = 5 * MINUTE

_LOCK_BY_KEY = (
    SELECT_CALLS.where(calls.c.key_hash.in_(bindparam("key_hashes", expanding=True)), calls.c.key_hash.is_not(None))
    .order_by(calls.c.id)
    .with_for_update()
)
_COUNT_IN_FLIGHT = select(func.count()).where(
    calls.c.application_id == bindparam("application_id"), calls.c.provider == bindparam("provider"), text(IS_IN_FLIGHT)
)


@dataclass(frozen=True, slots=True)
class Applicant:
    call: Call
    sealed_payload: bytes
    key_id: str
    authorize: Callable[[Caller], None]
    claim: Claim
    send_before: int | None
    # Set for a capture, which settles at once and reaches no provider.
    capture: Outcome | None


class Admission(NamedTuple):
    call: Call
    # Another request with this key got there first.
    is_repeat: bool


def admit(store: Store, applicant: Applicant) -> Admission:
    return store.batched(_admit_all, applicant)


def check_same_request(call: Call, fingerprint: bytes | None, environment: str) -> None:
    if call.fingerprint != fingerprint:
        # An email key spans environments, but a caller learns nothing about another one's operations.
        known: dict[str, Any] = (
            {"operation_id": call.id, "state": call.state} if call.environment == environment else {}
        )
        message = "This idempotency key was already used with a different request, or in another environment."
        raise ApiError("idempotency_key_payload_conflict", message, **known)


def count_in_flight(connection: Connection, call: Call) -> int:
    parameters = {"application_id": call.application_id, "provider": call.provider}
    return int(connection.execute(_COUNT_IN_FLIGHT, parameters).scalar_one())


def _admit_all(store: Store, applicants: list[Applicant]) -> list[Admission | Exception]:
    answers: list[Admission | Exception] = []
    with changing(store) as changes:
        # Every writer locks in this order: meters, applications and keys, calls.
        meters = Meters(changes.connection, {each.call.application_id for each in applicants}, changes.now)
        callers = LockedCallers(store, changes.connection, {each.key_id for each in applicants})
        holders = _lock_key_holders(changes, applicants)
        for applicant in applicants:
            changes.claims.append(applicant.claim)
            try:
                caller = callers.get(applicant.key_id)
                applicant.authorize(caller)
                answers.append(_admit_one(changes, meters, holders, caller, applicant))
            except ApiError as refusal:
                answers.append(refusal)
        meters.save()
    return answers


def _lock_key_holders(changes: Changes, applicants: list[Applicant]) -> dict[bytes | None, Call]:
    found = changes.lock_matching(_LOCK_BY_KEY, {"key_hashes": [each.call.key_hash for each in applicants]})
    if expired := [call.id for call in found if not call.holds_key(changes.now)]:
        erase_if_expired(changes.connection, expired, changes.now)
    return {call.key_hash: call for call in found if call.holds_key(changes.now)}


def _admit_one(
    changes: Changes, meters: Meters, holders: dict[bytes | None, Call], caller: Caller, applicant: Applicant
) -> Admission:
    call = applicant.call
    # The key comes before every limit: a duplicate of the month's last operation is a replay, not a refusal.
    if holder := holders.get(call.key_hash):
        check_same_request(holder, call.fingerprint, call.environment)
        if holder.state != State.UNSENT:
            return Admission(holder, is_repeat=True)
    if caller.held_at is not None:
        raise halted()
    if applicant.capture is not None:
        meters.charge(call.application_id)
        changes.add(call, applicant.sealed_payload)
        changes.move(call, applicant.capture)
    else:
        in_flight = partial(count_in_flight, changes.connection, call)
        meters.admit(call.application_id, call.provider, in_flight, charge=holder is None)
        if holder is None:
            changes.add(call, applicant.sealed_payload)
        else:
            holder.is_async, holder.start_after, call = call.is_async, None, holder
            changes.move(call, Outcome(State.ADMITTED, "retried"))
        deadlines = (applicant.send_before, None if call.is_async else changes.now + START_WITHIN_MS)
        call.start_by = min((deadline for deadline in deadlines if deadline is not None), default=None)
        changes.dispatch(call)
    holders[call.key_hash] = call
    return Admission(call, is_repeat=False)
