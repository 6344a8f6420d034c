"""Repeats a request for as long as that is both safe and wanted."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from onceward_client.classification import in_light_of
from onceward_client.errors import OncewardError, SameKeyError

# Together they stay under 15 minutes, the shortest time that a key is held by default.
# A try that arrived after its key was freed would be a new send.
RETRY_SECONDS_MAX = 600
TIMEOUT_SECONDS_MAX = 120

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 10

T = TypeVar("T")


class Budget:
    """A length of time, spent in pauses that grow."""

    def __init__(self, seconds: float) -> None:
        self._wall_end, self._monotonic_end = time.time() + seconds, time.monotonic() + seconds
        self._backoff = FIRST_PAUSE_SECONDS

    def pause(self, at_least: float | None = None) -> bool:
        """Sleep, and say whether another try may start. A wait that cannot fit is not begun."""
        required = at_least or 0
        spare = self._seconds_left() - required
        if spare <= FIRST_PAUSE_SECONDS / 2:
            return False
        backoff = min(self._backoff, spare)
        time.sleep(required + random.uniform(backoff / 2, backoff))
        self._backoff = min(2 * self._backoff, LONGEST_PAUSE_SECONDS)
        return self._seconds_left() > 0

    def _seconds_left(self) -> float:
        # The monotonic clock stops while the machine is suspended, and the wall clock can be set back.
        return min(self._wall_end - time.time(), self._monotonic_end - time.monotonic())


def check_retry_for(seconds: float) -> float:
    if not 0 <= seconds <= RETRY_SECONDS_MAX:
        raise ValueError(f"retry_for must be from 0 to {RETRY_SECONDS_MAX} seconds, so that no try outlives its key.")
    return seconds


def retrying(try_once: Callable[[], T], seconds: float) -> T:
    budget = Budget(check_retry_for(seconds))
    doubt: OncewardError | None = None
    while True:
        try:
            return try_once()
        except OncewardError as latest:
            error = latest if doubt is None else in_light_of(doubt, latest)
            if not (isinstance(error, SameKeyError) and budget.pause(error.retry_after)):
                raise error from latest.__cause__
            if error.in_doubt:
                doubt = error
