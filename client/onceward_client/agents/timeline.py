"""An agent's events, a page at a time or as they arrive."""

from collections.abc import Iterator
from typing import Literal

from onceward_client.agents.endpoints import Endpoint
from onceward_client.agents.resources import PAGE_SIZE_MAX
from onceward_client.agents.results import Document

# Common routers give up on a request after 30 s.
FOLLOW_WAIT_SECONDS = 25


class Timeline:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def page(
        self,
        *,
        direction: Literal["initial", "older", "newer"] | None = None,
        cursor: str | None = None,
        limit: int | None = None,
        wait: float | None = None,
    ) -> Document:
        return self._endpoint.read(direction=direction, cursor=cursor, limit=limit, wait=wait)

    def events(self, *, after: str | None = None) -> Iterator[Document]:
        """Oldest first, up to the newest. `after` is an event's `cursor`."""
        return self.follow(after=after, wait=0)

    def follow(self, *, after: str | None = None, wait: float = FOLLOW_WAIT_SECONDS) -> Iterator[Document]:
        """`events`, and then each new one. Each request waits for up to `wait` seconds; with 0, it ends instead."""
        while True:
            page = self.page(direction="newer", cursor=after, limit=PAGE_SIZE_MAX, wait=wait)
            yield from map(Document, page["events"])
            if not (wait or page["has_more_newer"]):
                return
            after = page["newest_cursor"]
