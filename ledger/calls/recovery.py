"""Bounded passes over calls that a crash, a flush or an outage left behind. None of them sends anything."""

from ledger.calls.call import SELECT_CALLS, Call
from ledger.calls.changes import Changes, changing
from ledger.calls.results import Outcome
from ledger.calls.states import State
from ledger.calls.tables import calls
from ledger.retry.policies import SEARCH_FOR_MS
from ledger.store.clock import DAY, SECOND
from ledger.store.logs import log
from ledger.store.queues import SEARCH, enqueue_now
from ledger.store.store import Store

# However many are unknown, searching takes little of our time or of the provider's rate limit.
SEARCHES_PER_SECOND = 10
SEARCHES_PER_SWEEP_MAX = 2000

NOT_STARTED_IN_TIME = Outcome(State.UNSENT, "not_started_in_time")


def doubt_overdue(store: Store, limit: int) -> int:
    """The owner keeps its token, so it can still record what it saw. A dead worker says nothing about the provider."""
    with changing(store) as changes:
        overdue = lock_due(changes, State.STARTED, limit)
        for call in overdue:
            changes.move(call, Outcome(State.UNKNOWN, "overdue"))
    for call in overdue:
        log.warning("call_overdue", operation_id=call.id, attempt=call.attempt)
    return len(overdue)


def dispatch_waiting(store: Store, limit: int) -> int:
    with changing(store) as changes:
        waiting = lock_due(changes, State.ADMITTED, limit)
        for call in waiting:
            _dispatch_or_give_up(changes, call)
    return len(waiting)


def dispatch_searches(store: Store) -> int:
    """Each wait is as long as the doubt has lasted, so the searches thin out."""
    interval_seconds = store.settings.recovery_interval_seconds
    with changing(store) as changes:
        due = lock_due(changes, State.UNKNOWN, min(SEARCHES_PER_SECOND * interval_seconds, SEARCHES_PER_SWEEP_MAX))
        for call in due:
            age_ms = changes.now - (call.doubted_at or 0)
            is_of_use = age_ms < SEARCH_FOR_MS.get(call.provider, 0)
            call.recover_at = changes.now + min(max(age_ms, interval_seconds * SECOND), DAY) if is_of_use else None
            changes.touch(call)
    enqueue_now(store, SEARCH, [call.id for call in due])
    return len(due)


def dispatch_again(store: Store, call_id: str) -> None:
    """Recovery for one call, ahead of the sweep, because a request is waiting for it."""
    with changing(store) as changes:
        for call in changes.lock([call_id]).values():
            if call.state == State.ADMITTED and call.start_after is None:
                _dispatch_or_give_up(changes, call)


def lock_due(changes: Changes, state: State, limit: int) -> list[Call]:
    due = SELECT_CALLS.where(calls.c.state == state.value, calls.c.recover_at <= changes.now)
    return changes.lock_matching(due.order_by(calls.c.recover_at).limit(limit).with_for_update(skip_locked=True))


def _dispatch_or_give_up(changes: Changes, call: Call) -> None:
    if call.is_too_late_to_start(changes.now):
        changes.move(call, NOT_STARTED_IN_TIME)
    else:
        changes.dispatch(call)
