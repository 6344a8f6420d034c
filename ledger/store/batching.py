"""Group commit: whatever threads ask for while one transaction runs shares the next one."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from ledger.store.database import LOCK_WAIT_SECONDS, CommitInDoubtError, UnavailableError

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Bounds how long one transaction holds its locks.
BATCH_ITEMS_MAX = 256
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
