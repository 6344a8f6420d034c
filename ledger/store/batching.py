"""Group commit: whatever threads ask for while one transaction runs shares the next one."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from ledger.store.database import LOCK_WAIT_SECONDS, CommitInDoubtError, UnavailableError
from ledger.store.logs import describe, log

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Bounds how long one transaction holds its locks.
BATCH_ITEMS_MAX = 256
# Taken only when others are already waiting: a transaction costs much the same for one item as for ten.
GATHER_SECONDS = 0.003
BACKGROUND_ITEMS_MAX = 100_000
STALL_SECONDS = 2 * LOCK_WAIT_SECONDS


class Batcher(Generic[Item, Answer]):
    """`run` answers each item in order. An exception in the place of an answer is raised to that item's caller."""

    def __init__(self, run: Callable[[list[Item]], Sequence[Answer | Exception]]) -> None:
        self._run = run
        self._waiting: queue.SimpleQueue[tuple[Item, Future[Answer]]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="batcher", daemon=True).start()

    def submit(self, item: Item) -> Answer:
        future: Future[Answer] = Future()
        self._waiting.put((item, future))
        try:
            return future.result(LOCK_WAIT_SECONDS)
        except TimeoutError:
            if future.cancel():
                raise UnavailableError from None
        try:
            return future.result(STALL_SECONDS)
        except TimeoutError:
            # A paused lock holder, or a commit that waits for a lost standby. It may yet go through.
            raise CommitInDoubtError from None

    def _serve(self) -> None:
        while True:
            self._answer(self._next_batch())
            if not self._waiting.empty():
                time.sleep(GATHER_SECONDS)

    def _next_batch(self) -> list[tuple[Item, Future[Answer]]]:
        batch = [self._waiting.get()]
        while len(batch) < BATCH_ITEMS_MAX and not self._waiting.empty():
            batch.append(self._waiting.get())
        return [(item, future) for item, future in batch if future.set_running_or_notify_cancel()]

    def _answer(self, batch: list[tuple[Item, Future[Answer]]]) -> None:
        try:
            answers = self._run([item for item, _ in batch]) if batch else []
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, UnavailableError):
                # One bad item must not fail its neighbours.
                for entry in batch:
                    self._answer([entry])
                return
            answers = [error] * len(batch)
        for (_, future), answer in zip(batch, answers, strict=True):
            if isinstance(answer, Exception):
                future.set_exception(answer)
            else:
                future.set_result(answer)


class Background(Generic[Item]):
    """Works through items behind the requests that add them. Recovery or cleanup makes up for any that it loses."""

    def __init__(self, run: Callable[[list[Item]], None], gather_seconds: float) -> None:
        self._run, self._gather_seconds = run, gather_seconds
        self._waiting: queue.SimpleQueue[Item] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="background", daemon=True).start()

    def add(self, item: Item) -> None:
        if self._waiting.qsize() < BACKGROUND_ITEMS_MAX:
            self._waiting.put(item)

    def _serve(self) -> None:
        while True:
            batch = [self._waiting.get()]
            batch += [self._waiting.get() for _ in range(min(self._waiting.qsize(), BATCH_ITEMS_MAX - 1))]
            try:
                self._run(batch)
            except Exception as error:
                log.warning("background_work_put_off", **describe(error))
            # After the work, so that a lone item is not delayed, and a stream of them shares round trips.
            if self._waiting.qsize() < BATCH_ITEMS_MAX:
                time.sleep(self._gather_seconds)
