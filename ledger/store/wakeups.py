"""Tells waiting requests that a call, an agent or a task has changed. A wake-up is only a hint to read SQL sooner."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue

from redis import RedisError
from redis.client import Pipeline

from ledger.store.queues import after_commit
from ledger.store.store import Store

CHANNEL = "onceward:changed"
RECONNECT_SECONDS = 0.5
PING_SECONDS = 15

Bell = SimpleQueue[None]


def announce(pipeline: Pipeline, ids: Sequence[str]) -> None:
    if ids:
        pipeline.publish(CHANNEL, " ".join(ids))


def announce_soon(store: Store, subject_id: str) -> None:
    store.in_background(_announce_all, subject_id)


def _announce_all(store: Store, ids: list[str]) -> None:
    with after_commit(store) as pipeline:
        announce(pipeline, list(set(ids)))


class Wakeups:
    """One subscription for all of a process's waiters."""

    def __init__(self, store: Store) -> None:
        self._redis = store.redis
        self._bells: dict[str, set[Bell]] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._listen, name="wakeups", daemon=True).start()

    @contextmanager
    def watch(self, *ids: str) -> Iterator[Bell]:
        bell = Bell()
        with self._lock:
            for subject_id in ids:
                self._bells.setdefault(subject_id, set()).add(bell)
        try:
            yield bell
        finally:
            with self._lock:
                for subject_id in ids:
                    self._bells[subject_id].remove(bell)
                    if not self._bells[subject_id]:
                        del self._bells[subject_id]

    def _listen(self) -> None:
        while True:
            try:
                with self._redis.pubsub() as subscription:
                    subscription.subscribe(CHANNEL)
                    while True:
                        message = subscription.get_message(timeout=PING_SECONDS)
                        if message is None:
                            subscription.ping()
                        elif message["type"] == "message":
                            self._ring(message["data"].decode("latin-1").split())
                        elif message["type"] == "subscribe":
                            # Anything may have happened while nobody listened.
                            self._ring(list(self._bells))
            except (RedisError, OSError):
                time.sleep(RECONNECT_SECONDS)

    def _ring(self, ids: list[str]) -> None:
        with self._lock:
            bells = [bell for subject_id in ids for bell in self._bells.get(subject_id, ())]
        for bell in bells:
            bell.put(None)
