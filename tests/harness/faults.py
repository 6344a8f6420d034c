"""Faults at the edges of a real transaction."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from sqlalchemy import func, select, text

from tests.harness.servers import eventually

row_locks = pytest.mark.parametrize("backend", ["postgresql"])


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


def count(rig, table):
    return rig.store.database.row(select(func.count()).select_from(table))[0]


def behind(rig, first, second):
    """Runs `second` while `first` is about to commit, and shows that it had to wait."""
    pause = Pause()
    with ThreadPoolExecutor() as pool, next_commit(rig.store, pause):
        earlier = pool.submit(first)
        assert pause.reached.wait(10)
        later = pool.submit(second)
        try:
            await_lock_waiter(rig.store)
        finally:
            pause.resume.set()
    return earlier.result(), later.result()
