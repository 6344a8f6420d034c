"""Tells waiting requests that a call has changed. A wake-up is only a hint to read SQL sooner."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue

from redis import RedisError
from redis.client import Pipeline

from ledger.store.store import Store

CHANNEL = "onceward:calls"
RECONNECT_SECONDS = 0.5
PING_SECONDS = 15

Bell = SimpleQueue[None]


def announce(pipeline: Pipeline, call_ids: Sequence[str]) -> None:
    if call_ids:
        pipeline.publish(CHANNEL, " ".join(call_ids))


class Wakeups:
    """One subscription for all of a process's waiters."""

    def __init__(self, store: Store) -> None:
        self._redis = store.redis
        self._bells: dict[str, set[Bell]] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._listen, name="wakeups", daemon=True).start()

    @contextmanager
    def watch(self, *call_ids: str) -> Iterator[Bell]:
        bell = Bell()
        with self._lock:
            for call_id in call_ids:
                self._bells.setdefault(call_id, set()).add(bell)
        try:
            yield bell
        finally:
            with self._lock:
                for call_id in call_ids:
                    self._bells[call_id].remove(bell)
                    if not self._bells[call_id]:
                        del self._bells[call_id]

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

    def _ring(self, call_ids: list[str]) -> None:
        with self._lock:
            bells = [bell for call_id in call_ids for bell in self._bells.get(call_id, ())]
        for bell in bells:
            bell.put(None)
