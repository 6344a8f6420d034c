"""The pool of connections that each kind of client owns."""

from typing import Self

from onceward_client.credentials import Credential
from onceward_client.transport import Transport

# Longer than the 25 s for which the gateway waits on a provider, so that its answer arrives first.
TIMEOUT_SECONDS = 35


class Connection:
    def __init__(self, base_url: str, credential: Credential | None, timeout: float, retry_for: float) -> None:
        self._transport = Transport(base_url, credential, timeout=timeout, retry_for=retry_for)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()
