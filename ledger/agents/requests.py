"""A member's or a service's request, tied to the checks that authorise it."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import select

from ledger.access.callers import AUTHORITY_FRESH_SECONDS
from ledger.access.principals import Principal, principal_now
from ledger.access.tables import organizations
from ledger.agents.authority import Asked, check_resources, check_route
from ledger.agents.tables import agents
from ledger.retry.receipts import Receipt
from ledger.retry.routes import Route
from ledger.retry.work import Done, Work
from ledger.retry.writes import Change, Write
from ledger.store.locks import queue_for_authority
from ledger.store.reading import Reader
from schemas.names import SERVICE

Handler = Callable[[Work, Asked], Done]
# A route's own condition on replaying a success, given the request's body as it was sent.
ReplayCheck = Callable[[Reader, Asked, Receipt], None]


def authorize(
    reader: Reader, who: Principal, route: Route, ids: Mapping[str, str], *, sees_deleted: bool = False
) -> Asked:
    if isinstance(reader, Work) or time.monotonic() - who.read_at > AUTHORITY_FRESH_SECONDS:
        who = principal_now(reader, who)
    check_route(who, route)
    return Asked(who, ids, found=check_resources(reader, who, ids, sees_deleted=sees_deleted or route.sees_deleted))


def take_turn(work: Work, organization_id: str, agent_id: str) -> None:
    """An organization's changes to its set-up are rare, and run one at a time, so they need no finer locks."""
    work.rows(select(organizations.c.id).where(organizations.c.id == organization_id).with_for_update(key_share=True))
    if agent_id:
        # Waits for the inputs that are being accepted, and keeps new ones out.
        queue_for_authority(work.connection, [agent_id], to_change=True)
        work.rows(select(agents.c.id).where(agents.c.id == agent_id).with_for_update(key_share=True))


class PrincipalWrite(Write):
    def __init__(
        self,
        asked: Asked,
        route: Route,
        key: str | None,
        body: dict[str, Any],
        load: Callable[[dict[str, Any]], dict[str, Any]],
        handler: Handler,
        replay_check: ReplayCheck | None = None,
    ) -> None:
        who, ids = asked.who, asked.ids
        self.route, self.ids, self.key, self.owner = route, ids, key, who.namespace
        self.facts = {"method": route.method, "path": [route.path, dict(ids)], "body": body}
        self.retains_failures = who.kind != SERVICE
        self.lock_order = ids.get("agent_id") or ids.get("browser_id", "")
        self._asked = asked
        self._load, self._handler, self._replay_check = load, handler, replay_check

    def shared_authority(self) -> set[str]:
        # A task may name its agent in its body.
        agent_id = self.lock_order or self._asked.fields.get("agent")
        return {each for each in (self._asked.who.organization_id, agent_id) if each}

    def authorize(self, reader: Reader) -> None:
        if isinstance(reader, Work) and not self.route.appends:
            take_turn(reader, self._asked.who.organization_id, self.lock_order)
        sees_deleted = self.route.replay_sees_deleted and not isinstance(reader, Work)
        current = authorize(reader, self._asked.who, self.route, self.ids, sees_deleted=sees_deleted)
        self._asked.who, self._asked.found = current.who, current.found

    def authorize_replay(self, reader: Reader, receipt: Receipt) -> None:
        asked, ids = self._asked, receipt.ids
        if not self.route.appends or "task_id" in ids:
            check_resources(reader, asked.who, ids, sees_deleted=self.route.replay_sees_deleted)
        if self._replay_check and receipt.succeeded:
            asked.fields = self.facts["body"]
            self._replay_check(reader, asked, receipt)

    def validate(self) -> Change:
        self._asked.fields = self._load(self.facts["body"])
        return lambda work: self._handler(work, self._asked)
