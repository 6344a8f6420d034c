"""Signs a request, sends it and returns its successful reply. It knows no route."""

import time

import urllib3
from urllib3.exceptions import HTTPError, LocationParseError
from urllib3.util import Url, parse_url

from onceward_client.classification import classify_failure, classify_reply
from onceward_client.credentials import Credential
from onceward_client.messages import Reply, Request
from onceward_client.retries import TIMEOUT_SECONDS_MAX, check_retry_for, retrying

IDLE_CONNECTIONS_MAX = 32


class Transport:
    def __init__(self, base_url: str, credential: Credential | None, *, timeout: float, retry_for: float) -> None:
        if not 0 < timeout <= TIMEOUT_SECONDS_MAX:
            raise ValueError(f"timeout must be above 0 and at most {TIMEOUT_SECONDS_MAX} seconds.")
        self._base_url = _parse_base_url(base_url).url.rstrip("/")
        self._credential = credential
        self._retry_for = check_retry_for(retry_for)
        self._timeout = timeout
        self._pools = urllib3.PoolManager(maxsize=IDLE_CONNECTIONS_MAX, retries=False)

    def close(self) -> None:
        self._pools.clear()

    def exchange(self, request: Request, retry_for: float | None = None) -> Reply:
        seconds = self._retry_for if retry_for is None else retry_for
        return retrying(lambda: self._try_once(request.for_one_try()), seconds)

    def _try_once(self, request: Request) -> Reply:
        # urllib3 normalises what it sends, so the normal form is what gets signed.
        target = parse_url(self._base_url + request.path).request_uri
        headers = dict(request.headers)
        if self._credential is not None:
            headers |= self._credential.headers(request, target, int(time.time()))
        if request.trimmed_key is not None:
            headers[request.key_header] = request.trimmed_key
        # http.client writes header values as Latin-1, which this turns into their UTF-8 bytes.
        on_the_wire = {name: value.encode().decode("latin-1") for name, value in headers.items()}
        pool = self._pools.connection_from_url(self._base_url)
        timeout = urllib3.Timeout(connect=self._timeout, total=self._timeout + request.wait_seconds)
        try:
            response = pool.urlopen(
                request.method, target, request.body or None, on_the_wire, redirect=False, timeout=timeout
            )
        except HTTPError as failure:
            raise classify_failure(request, failure) from failure
        reply = Reply(response.status, response.headers, response.data)
        if error := classify_reply(request, reply):
            raise error
        return reply


def _parse_base_url(text: str) -> Url:
    # The URL is never quoted: it may hold a password.
    refusal = ValueError("The base URL must be http(s)://host[:port][/prefix], with no user, query or fragment.")
    try:
        url = parse_url(text)
    except LocationParseError:
        raise refusal from None
    if url.scheme not in ("http", "https") or not url.host or (url.auth, url.query, url.fragment) != (None,) * 3:
        raise refusal
    return url
