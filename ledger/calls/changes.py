"""The one way in which calls change: lock the rows, apply the rules, write the rows and their history together.

However many calls a transaction touches, it runs the same few statements.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from redis import RedisError
from sqlalchemy import Connection, Executable, bindparam, insert, update

from ledger.calls.call import SELECT_CALLS, Call
from ledger.calls.results import Outcome, seal_message_id, seal_result
from ledger.calls.states import MOVES, SETTLED, State
from ledger.calls.tables import call_events, call_payloads, calls
from ledger.calls.wakeups import announce
from ledger.retry.claims import Claim, release_claims
from ledger.retry.policies import DOUBTED_RETENTION_MS
from ledger.store.clock import SECOND
from ledger.store.logs import describe, log
from ledger.store.queues import PERFORM_CALL, enqueue
from ledger.store.store import Store

_CHANGING_COLUMNS = Call.__struct_fields__[Call.__struct_fields__.index("state") :]
_LOCK = SELECT_CALLS.where(calls.c.id.in_(bindparam("ids", expanding=True))).order_by(calls.c.id).with_for_update()
_UPDATE = update(calls).where(calls.c.id == bindparam("read_id"), calls.c.events == bindparam("read_events"))
_INSERT_CALL, _INSERT_PAYLOAD, _INSERT_EVENT = insert(calls), insert(call_payloads), insert(call_events)


class Changes:
    def __init__(self, store: Store, connection: Connection) -> None:
        self.store = store
        self.connection = connection
        self.now = store.now()
        # Released after the commit, in the same round trip as the jobs.
        self.claims: list[Claim] = []
        self._events_when_read: dict[str, int] = {}
        self._changed: dict[str, Call] = {}
        self._new: list[Call] = []
        self._payloads: list[dict[str, Any]] = []
        self._events: list[dict[str, Any]] = []
        self._to_enqueue: dict[str, None] = {}
        self._to_announce: list[str] = []

    def lock(self, call_ids: Iterable[str]) -> dict[str, Call]:
        return {call.id: call for call in self.lock_matching(_LOCK, {"ids": list(call_ids)})}

    def lock_matching(self, query: Executable, parameters: dict[str, Any] | None = None) -> list[Call]:
        """`query` is `SELECT_CALLS`, narrowed and FOR UPDATE."""
        found = [Call(*row) for row in self.connection.execute(query, parameters)]
        self._events_when_read.update((call.id, call.events) for call in found)
        # The wait for the locks may have crossed a deadline.
        self.now = self.store.now()
        return found

    def add(self, call: Call, sealed_payload: bytes) -> None:
        self._new.append(call)
        self._payloads.append({"call_id": call.id, "sealed_payload": sealed_payload})
        self.note(call, State.ADMITTED)

    def move(self, call: Call, outcome: Outcome) -> None:
        state, sealer = outcome.state, self.store.sealer
        if state not in MOVES[State(call.state)]:
            raise RuntimeError(f"A call cannot move from {call.state} to {state}.")
        call.state, call.reason = state.value, outcome.reason
        call.was_unknown |= state is State.UNKNOWN
        call.recover_at = call.settled_at = call.expires_at = call.sealed_result = None
        if outcome.message_id is not None:
            call.sealed_message_id = seal_message_id(sealer, call, outcome.message_id)
        if state in SETTLED:
            call.settled_at = self.now
            if call.key_hash is not None:
                call.expires_at = self.now + _retention_ms(call)
                call.sealed_result = seal_result(sealer, call, outcome.result) if outcome.result else None
        if state in SETTLED or state is State.UNKNOWN:
            self._to_announce.append(call.id)
        self.note(call, state, outcome.reason)

    def note(self, call: Call, event: str, reason: str | None = None) -> None:
        """Add a line to the call's history."""
        call.events += 1
        line = {"at": self.now, "event": str(event), "attempt": call.attempt, "reason": reason}
        self._events.append({"call_id": call.id, "number": call.events, **line})
        self.touch(call)

    def touch(self, call: Call) -> None:
        """Write the call's fields as they are when the transaction ends."""
        if call.id in self._events_when_read:
            self._changed[call.id] = call

    def dispatch(self, call: Call) -> None:
        """Enqueue an admitted call after the commit, and have recovery do it again should that job be lost."""
        # Half an interval, so that the very next sweep finds it due.
        again_at = self.now + self.store.settings.recovery_interval_seconds * SECOND // 2
        call.recover_at = min(again_at, call.start_by or again_at)
        self._to_enqueue[call.id] = None
        self.touch(call)

    def _save(self) -> None:
        updates = [
            {"read_id": call.id, "read_events": self._events_when_read[call.id]}
            | {column: getattr(call, column) for column in _CHANGING_COLUMNS}
            for call in self._changed.values()
        ]
        if updates and self.connection.execute(_UPDATE, updates).rowcount != len(updates):
            raise RuntimeError("A call changed while it was locked.")
        new = [msgspec.structs.asdict(call) for call in self._new]
        for statement, rows in ((_INSERT_CALL, new), (_INSERT_PAYLOAD, self._payloads), (_INSERT_EVENT, self._events)):
            if rows:
                self.connection.execute(statement, rows)

    def _publish(self) -> None:
        if not (self._to_enqueue or self._to_announce or self.claims) or self.store.settings.redis_url is None:
            return
        try:
            pipeline = self.store.redis.pipeline(transaction=False)
            enqueue(self.store, pipeline, PERFORM_CALL, self._to_enqueue)
            announce(pipeline, self._to_announce)
            release_claims(pipeline, self.claims)
            pipeline.execute()
        except RedisError as error:
            # Only speed suffers: waiters poll, claims lapse and recovery enqueues.
            log.warning("redis_unavailable", **describe(error))


@contextmanager
def changing(store: Store) -> Iterator[Changes]:
    """One transaction. Redis hears of it only after the commit."""
    with store.database.transaction() as connection:
        changes = Changes(store, connection)
        yield changes
        changes._save()
    changes._publish()


def _retention_ms(call: Call) -> int:
    usual = call.retention_ms
    if call.state != State.SUCCEEDED:
        usual = min(usual, call.rules.failure_retention_ms)
    return max(usual, DOUBTED_RETENTION_MS) if call.was_unknown else usual
