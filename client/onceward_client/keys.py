"""Hands a key to a send that is made by code with no argument for one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock


class KeyScopeError(RuntimeError):
    """A send had no `idempotency_key` block of its own. It was not made."""


class _Ticket:
    def __init__(self, key: str | None) -> None:
        self._key = key
        # Tasks and threads that inherit the block share this one lock, which is never released.
        self._taken = Lock()

    def take(self) -> str | None:
        if self._key is not None and not self._taken.acquire(blocking=False):
            raise KeyScopeError("This block's key went to an earlier send. Give each send its own block and key.")
        return self._key


_ticket: ContextVar[_Ticket | None] = ContextVar("onceward_key", default=None)


@contextmanager
def idempotency_key(key: str | None) -> Iterator[None]:
    """Give `key` to the one send made inside the block. `None` lets any number go without."""
    # Each SDK's HTTP library encodes other characters in its own way, so they would not be one key everywhere.
    if key is not None and not re.fullmatch(r"[!-~]([ -~]*[!-~])?", key):
        raise ValueError("This key must be printable ASCII, with no space at either end.")
    token = _ticket.set(_Ticket(key))
    try:
        yield
    finally:
        _ticket.reset(token)


def take_key(*, required: bool) -> str | None:
    if (ticket := _ticket.get()) is not None:
        return ticket.take()
    if required:
        raise KeyScopeError("Make this call inside `with idempotency_key(...)`. A new thread does not inherit a block.")
    return None
