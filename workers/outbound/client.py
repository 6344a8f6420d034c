"""The one HTTP client: one request, no retry, no redirect, and a deadline for the whole call.

It drives urllib3's connections directly. Connecting is then a step of its own, which is what separates "certainly
not sent" from "may have been sent", and there is no retry logic to turn off.
"""

import socket
import ssl
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from functools import cache
from urllib.parse import urlsplit

from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util import create_urllib3_context

from schemas.limits import REPLY_BYTES_MAX
from schemas.messages import Reply, Request
from workers.outbound.watchdog import Watchdog

# A server that closes an idle connection just as we write to it leaves the call unknown. Few close within 2 s.
IDLE_SECONDS_MAX = 1.5

_DEFAULT_HEADERS = {"user-agent": "onceward", "accept-encoding": "identity"}

Origin = tuple[str, str, int | None]


class NotSentError(Exception):
    """No byte of the request left. The argument is a word for why."""


class NoReplyError(Exception):
    """The request may have arrived. The argument is a word for what went wrong."""


class ReplyTooLargeError(NoReplyError):
    def __init__(self, status: int) -> None:
        super().__init__("reply_too_large")
        self.status = status


class HttpClient:
    def __init__(self) -> None:
        self._idle: defaultdict[Origin, deque[tuple[HTTPConnection, float]]] = defaultdict(deque)
        self._lock = threading.Lock()
        self._watchdog = Watchdog()

    def exchange(self, request: Request, timeout_seconds: float) -> Reply:
        deadline = time.monotonic() + timeout_seconds
        url = urlsplit(request.url)
        origin = (url.scheme, url.hostname or "", url.port)
        connection = self._reuse(origin) or self._connect(origin, timeout_seconds)
        if time.monotonic() >= deadline or connection.sock is None:
            connection.close()
            raise NotSentError("connect_timeout")
        connection.timeout = timeout_seconds
        with self._watchdog.watch(connection.sock, deadline) as watch:
            try:
                reply = _converse(connection, request, (url.path or "/") + (f"?{url.query}" if url.query else ""))
            except Exception as error:
                connection.close()
                if isinstance(error, ReplyTooLargeError):
                    raise
                raise NoReplyError("timeout" if time.monotonic() >= deadline else "connection_lost") from error
        if watch.was_cut:
            # A reply that was cut short can look whole.
            connection.close()
            raise NoReplyError("timeout")
        if connection.sock is not None:
            with self._lock:
                self._idle[origin].append((connection, time.monotonic()))
        return reply

    def _reuse(self, origin: Origin) -> HTTPConnection | None:
        stale = []
        with self._lock:
            for idle in self._idle.values():
                while idle and time.monotonic() - idle[0][1] > IDLE_SECONDS_MAX:
                    stale.append(idle.popleft()[0])
            newest = self._idle[origin].pop()[0] if self._idle[origin] else None
        if newest is not None and not newest.is_connected:
            stale.append(newest)
            newest = None
        for connection in stale:
            connection.close()
        return newest

    def _connect(self, origin: Origin, timeout_seconds: float) -> HTTPConnection:
        scheme, host, port = origin
        # Half, so that a slow connection still leaves time for the reply.
        timeout = timeout_seconds / 2
        if scheme == "https":
            connection: HTTPConnection = HTTPSConnection(host, port or 443, timeout=timeout, ssl_context=_tls_context())
        else:
            connection = HTTPConnection(host, port or 80, timeout=timeout)
        try:
            connection.connect()
        except Exception as error:
            connection.close()
            raise NotSentError(_connect_failure(error)) from error
        return connection


def _converse(connection: HTTPConnection, request: Request, target: str) -> Reply:
    headers = _DEFAULT_HEADERS | {name.lower(): value for name, value in request.headers.items()}
    # A server may refuse, and hang up, before it has read the whole body. Its reply can still be read.
    with suppress(BrokenPipeError, ConnectionResetError):
        connection.request(request.method, target, request.body or None, headers, preload_content=False)
    response = connection.getresponse()
    body = bytearray()
    for chunk in response.stream(decode_content=True):
        body += chunk
        if len(body) > REPLY_BYTES_MAX:
            raise ReplyTooLargeError(response.status)
    response.close()
    return Reply(response.status, {name.lower(): value for name, value in response.headers.itermerged()}, bytes(body))


def _connect_failure(error: Exception) -> str:
    cause = error.__cause__ or error
    if isinstance(cause, socket.gaierror):
        return "name_not_resolved"
    if isinstance(cause, TimeoutError):
        return "connect_timeout"
    return "tls_failed" if isinstance(cause, ssl.SSLError) else "connect_failed"


@cache
def _tls_context() -> ssl.SSLContext:
    context = create_urllib3_context()
    context.load_default_certs()
    return context
