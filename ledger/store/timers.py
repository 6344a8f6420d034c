"""Enqueues a job whose back-off ends before the next sweep. If this process dies, that sweep does it."""

import heapq
import threading
import time
from contextlib import suppress

from ledger.store.clock import SECOND
from ledger.store.queues import Task, enqueue_now
from ledger.store.store import Store

TICK_SECONDS = 0.1


def enqueue_at(store: Store, task: Task, row_id: str, at_ms: int) -> None:
    pause_seconds = (at_ms - store.now()) / SECOND
    if pause_seconds < store.settings.recovery_interval_seconds:
        # This follows a commit, which a thread that cannot start must not make look like a failure.
        with suppress(RuntimeError):
            store.part(_Timers).add(time.monotonic() + pause_seconds + TICK_SECONDS, task, row_id)


class _Timers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[tuple[float, Task, str]] = []
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="timers", daemon=True).start()

    def add(self, due: float, task: Task, row_id: str) -> None:
        with self._changed:
            heapq.heappush(self._waiting, (due, task, row_id))
            self._changed.notify()

    def _run(self) -> None:
        while True:
            due: dict[Task, dict[str, None]] = {}
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                while self._waiting and self._waiting[0][0] <= time.monotonic():
                    _, task, row_id = heapq.heappop(self._waiting)
                    due.setdefault(task, {})[row_id] = None
            for task, row_ids in due.items():
                enqueue_now(self._store, task, list(row_ids))
            time.sleep(TICK_SECONDS)
