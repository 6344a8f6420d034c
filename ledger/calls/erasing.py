"""Erases the bodies of calls that are never replayed, as soon as they have been answered."""

import threading
import time
from queue import SimpleQueue

from ledger.calls.call import Call
from ledger.calls.retention import erase_if_expired
from ledger.store.batching import BATCH_ITEMS_MAX
from ledger.store.logs import describe, log
from ledger.store.store import Store

# Long enough for one transaction to serve many answers.
GATHER_SECONDS = 0.1


class Eraser:
    """Works behind the answer. Whatever it misses in a crash, cleanup erases at the call's expiry."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._answered: SimpleQueue[tuple[str, int]] = SimpleQueue()
        threading.Thread(target=self._run, name="eraser", daemon=True).start()

    def add(self, call: Call) -> None:
        if call.expires_at is not None:
            self._answered.put((call.id, call.expires_at))

    def _run(self) -> None:
        while True:
            batch = [self._answered.get()]
            if self._answered.qsize() < BATCH_ITEMS_MAX:
                time.sleep(GATHER_SECONDS)
            batch += [self._answered.get() for _ in range(min(self._answered.qsize(), BATCH_ITEMS_MAX))]
            call_ids, expiries = zip(*batch, strict=True)
            try:
                with self._store.database.transaction() as connection:
                    erase_if_expired(connection, sorted(call_ids), max(expiries))
            except Exception as error:
                log.warning("erasing_put_off", **describe(error))
