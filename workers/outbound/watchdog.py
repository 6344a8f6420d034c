"""Cuts a socket at its deadline. A socket timeout cannot: it starts again with every byte that arrives."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

PATROL_SECONDS = 0.1


@dataclass(eq=False, slots=True)
class Watch:
    sock: socket.socket
    deadline: float
    was_cut: bool = False


class Watchdog:
    def __init__(self) -> None:
        self._watches: set[Watch] = set()
        self._lock = threading.Lock()
        threading.Thread(target=self._patrol, name="watchdog", daemon=True).start()

    @contextmanager
    def watch(self, sock: socket.socket, deadline: float) -> Iterator[Watch]:
        watch = Watch(sock, deadline)
        with self._lock:
            self._watches.add(watch)
        try:
            yield watch
        finally:
            with self._lock:
                self._watches.remove(watch)

    def _patrol(self) -> None:
        while True:
            time.sleep(PATROL_SECONDS)
            now = time.monotonic()
            with self._lock:
                for watch in self._watches:
                    if now >= watch.deadline:
                        watch.was_cut = True
                        with suppress(OSError):
                            # The plain method: an SSL socket's own would drop its TLS state under the reading thread.
                            socket.socket.shutdown(watch.sock, socket.SHUT_RDWR)
