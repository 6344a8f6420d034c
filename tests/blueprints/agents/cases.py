"""A valid request for each row of the policy table, and what it needs to exist."""

import json
import re
import uuid
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import urlsplit

from sqlalchemy import select

from ledger.access.identities import add_identity_key
from ledger.agents import tables
from ledger.deliveries.tables import deliveries
from ledger.retry.routes import ROUTES
from tests.harness.principals import User

INBOUND = "inbound.receive"
WRITES = [name for name, route in ROUTES.items() if route.method != "GET"]
WEBHOOK_URL = "http://127.0.0.1:9/hook"


def unique():
    return uuid.uuid4().hex[:12]


def with_new_key(user, kind="personal", grace_seconds=None):
    key_id, token = add_identity_key(user.gateway.store, user.actor, user.name, kind, grace_seconds)
    return replace(user, key_id=key_id, token=token)


def inbound_path(webhook):
    url = urlsplit(webhook["url"])
    return f"{url.path.removeprefix('/api/v1')}?{url.query}"


@dataclass
class Request:
    method: str
    path: str
    body: dict | None

    def by(self, user, key=None, **changes):
        sent = replace(self, **changes)
        return user.request(sent.method, sent.path, sent.body, key=key, headers={"Content-Type": "application/json"})


class Scene:
    """One member's resources, each made when a request first names it."""

    def __init__(self, owner: User):
        self.owner = owner

    def request(self, name):
        route = ROUTES[name]
        if name == INBOUND:
            path = inbound_path(self.inbound_webhook)
        else:
            path = re.sub("<(.+?)>", lambda found: self._id(name, found[1]), route.path) + "/"
        return Request(route.method, path, None if route.method == "GET" else BODIES[name](self))

    def _id(self, name, id_name):
        is_inbound = id_name == "webhook_id" and name.startswith("inbound")
        return self.inbound_webhook["id"] if is_inbound else getattr(self, id_name)

    def _part(self, kind, **fields):
        return self.owner.create(f"/agents/{self.agent_id}/{kind}/", **fields)

    def after(self, method, suffix, body=None):
        """An empty body, once the agent is in a state that the write will change."""
        assert self.owner.request(method, f"/agents/{self.agent_id}/{suffix}", body).status < 300
        return {}

    @cached_property
    def agent_id(self):
        return self.owner.new_agent()

    @cached_property
    def peer_id(self):
        return self.owner.new_agent()

    @cached_property
    def browser_id(self):
        return self.owner.create("/agents/browser-use/", name=unique())["id"]

    @cached_property
    def task_id(self):
        return self.owner.create("/tasks/browser-use/", prompt="Look", agent=self.browser_id)["id"]

    @cached_property
    def contact_id(self):
        return self._part("contacts", channel="email", address="ada@example.com")["id"]

    @cached_property
    def link_id(self):
        return self._part("peer-links", peer_agent_id=self.peer_id)["id"]

    @cached_property
    def webhook_id(self):
        return self._part("webhooks", name="out", url=WEBHOOK_URL)["id"]

    @cached_property
    def inbound_webhook(self):
        return self._part("inbound-webhooks", name="in")

    @cached_property
    def operation_id(self):
        return self.owner.message(self.agent_id, key=unique()).id

    @property
    def message(self):
        return {"channel": "web", "sender": self.owner.name, "body": "Hello"}


def _empty(scene):
    return {}


def _named(scene):
    return {"name": unique()}


def _prompt(scene):
    return {"prompt": unique()}


def _resource(name, create, change):
    return {f"{name}.create": create, f"{name}.replace": change, f"{name}.change": change, f"{name}.delete": _empty}


BODIES = {
    **_resource("agents", _empty, _named),
    "agents.activate": lambda scene: scene.after("POST", "deactivate/"),
    "agents.deactivate": _empty,
    "agents.stop": lambda scene: scene.after("POST", "messages/", scene.message),
    "agents.restore": lambda scene: scene.after("DELETE", ""),
    **_resource("browsers", _named, _named),
    **_resource("tasks", _prompt, _prompt),
    "tasks.cancel": _empty,
    **_resource("browser_tasks", _prompt, _prompt),
    "browser_tasks.cancel": _empty,
    "messages.create": lambda scene: scene.message,
    **_resource("contacts", lambda _: {"channel": "sms", "address": "+12025550123"}, lambda _: {"is_active": False}),
    **_resource("peer_links", lambda scene: {"peer_agent_id": scene.peer_id}, lambda _: {"window_hours": 1}),
    **_resource("webhooks", lambda _: {"name": unique(), "url": WEBHOOK_URL}, _named),
    "webhooks.rotate": _empty,
    "webhooks.test": _empty,
    **_resource("inbound_webhooks", _named, _named),
    "inbound_webhooks.rotate": _empty,
    INBOUND: lambda _: {"event": "push"},
}

_TABLES = (
    *(tables.agents, tables.contacts, tables.agent_webhooks, tables.inbound_webhooks, tables.peer_links),
    *(tables.timelines, tables.timeline_events, tables.tasks),
)


def stored(gateway):
    """Every row that a write can change, without the columns that publication changes behind it."""
    inputs = tables.inputs.c
    queries = [*map(select, _TABLES), select(inputs.id, inputs.recover_at.is_(None)), select(deliveries.c.id)]
    return [set(map(tuple, gateway.store.database.rows(query))) for query in queries]


def respelled(body):
    """The same JSON in other bytes."""
    return json.dumps(dict(reversed(body.items())), indent=3).encode()
