"""Bounds the large payloads that one worker has open. Running out of memory would make every call in flight unknown."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ledger.store.store import Store
from schemas.limits import MIB

# A payload is held about five times over: sealed, opened, parsed, rebuilt and in the socket's buffer.
PAYLOAD_BYTES_OPEN_MAX = 64 * MIB
# Even hundreds of these fit, so they never wait behind an attachment.
SMALL_BYTES = 64 * 1024
# Then the job is dropped, for another worker or a later sweep.
WAIT_SECONDS = 5


class PayloadBudget:
    def __init__(self, store: Store) -> None:
        self._open_bytes = 0
        self._freed = threading.Condition()

    @contextmanager
    def room_for(self, size: int) -> Iterator[bool]:
        if size <= SMALL_BYTES:
            yield True
            return
        with self._freed:
            has_room = self._freed.wait_for(lambda: self._open_bytes + size <= PAYLOAD_BYTES_OPEN_MAX, WAIT_SECONDS)
            taken = size if has_room else 0
            self._open_bytes += taken
        try:
            yield has_room
        finally:
            with self._freed:
                self._open_bytes -= taken
                self._freed.notify_all()
