"""Faults at the edges of a real transaction."""

import threading
from contextlib import contextmanager

from sqlalchemy import text

from tests.harness.servers import eventually


@contextmanager
def next_commit(store, around):
    """Runs `around(commit)` in the place of the next commit."""
    dialect = store.database._writer.dialect
    real = dialect.do_commit

    def once(connection):
        del dialect.do_commit
        around(lambda: real(connection))

    dialect.do_commit = once
    try:
        yield
    finally:
        vars(dialect).pop("do_commit", None)


def lose_acknowledgement(commit):
    commit()
    raise ConnectionError


def lose_commit(commit):
    raise ConnectionError


class Pause:
    """Holds a transaction open, with all its locks, just before its commit."""

    def __init__(self):
        self.reached, self.resume = threading.Event(), threading.Event()

    def __call__(self, commit):
        self.reached.set()
        assert self.resume.wait(20)
        commit()


def await_lock_waiter(store):
    """PostgreSQL only: returns once some transaction is blocked on another's lock."""
    blocked = text("SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()")
    eventually(lambda: store.database.rows(blocked), timeout=4)
