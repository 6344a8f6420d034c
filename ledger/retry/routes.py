"""The policy table of the agent API: one row per route. Data only; docs/agent-routes.md is generated from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from ledger.retry.policies import Policy
from ledger.store.clock import DAY
from schemas.names import ORGANIZATION, PERSONAL, SERVICE

# Members and services share one namespace for all routes, so a key used on another path is a conflict.
WRITE = Policy(name="write", key="optional", namespace=("owner",), fingerprint=("method", "path", "body"))
INBOUND = replace(WRITE, name="inbound", fingerprint=("body", "query"), success_retention_ms=7 * DAY)

EVERYONE = (PERSONAL, ORGANIZATION, SERVICE)
MEMBERS = (PERSONAL, ORGANIZATION)
URL_SECRET = ("url secret",)
_SOFT_DELETED = ("agent_id", "browser_id", "task_id")


@dataclass(frozen=True, slots=True)
class Route:
    # Stored in receipts, so it never changes.
    name: str
    method: str
    # Below /api/v1.
    path: str
    callers: tuple[str, ...]
    # What a service needs.
    scope: str | None = None
    # A gated key is refused, unless it replays, while API_EXTENDED_RETRIES_ENABLED is off.
    key: Literal["optional", "gated"] = "optional"
    policy: Policy = WRITE
    # It only adds rows, so many can share one transaction.
    appends: bool = False
    # Whether the agent or task in its path may be a deleted one.
    sees_deleted: bool = False
    # The same for a replay or a look-up: deleting an agent or a task can be replayed, though not done again.
    replay_sees_deleted: bool = False


def _resource(
    name: str, path: str, item: str, callers: tuple[str, ...], scope: str | None = None, create: Mapping[str, Any] = {}
) -> list[Route]:
    """The six usual routes. `create` holds what is special about the first."""
    read, write = (scope and f"{scope}:read"), (scope and f"{scope}:write")
    return [
        replace(Route(f"{name}.create", "POST", path, callers, write), **create),
        Route(f"{name}.list", "GET", path, callers, read),
        Route(f"{name}.read", "GET", f"{path}/<{item}>", callers, read),
        Route(f"{name}.replace", "PUT", f"{path}/<{item}>", callers, write),
        Route(f"{name}.change", "PATCH", f"{path}/<{item}>", callers, write),
        Route(
            f"{name}.delete", "DELETE", f"{path}/<{item}>", callers, write, replay_sees_deleted=item in _SOFT_DELETED
        ),
    ]


def _tasks(name: str, path: str) -> list[Route]:
    return [
        *_resource(name, path, "task_id", MEMBERS, create={"key": "gated", "appends": True}),
        Route(f"{name}.result", "GET", f"{path}/<task_id>/result", MEMBERS),
        Route(f"{name}.cancel", "POST", f"{path}/<task_id>/cancel", MEMBERS),
    ]


_AGENT = "/agents/<agent_id>"
_ROWS = [
    Route("ping", "GET", "/ping", EVERYONE),
    *_resource("agents", "/agents", "agent_id", EVERYONE, "agents"),
    *(
        Route(f"agents.{act}", "POST", f"{_AGENT}/{act}", EVERYONE, "agents:write")
        for act in ("activate", "deactivate", "stop")
    ),
    Route(
        "agents.restore",
        "POST",
        f"{_AGENT}/restore",
        EVERYONE,
        "agents:write",
        sees_deleted=True,
        replay_sees_deleted=True,
    ),
    Route("agents.status", "GET", f"{_AGENT}/processing-status", EVERYONE, "agents:read"),
    *_resource("browsers", "/agents/browser-use", "browser_id", MEMBERS, create={"callers": (PERSONAL,)}),
    *_tasks("tasks", "/tasks/browser-use"),
    *_tasks("browser_tasks", "/agents/browser-use/<browser_id>/tasks"),
    Route("messages.create", "POST", f"{_AGENT}/messages", EVERYONE, "messages:write", appends=True),
    Route("timeline.read", "GET", f"{_AGENT}/timeline", EVERYONE, "messages:read"),
    *_resource("contacts", f"{_AGENT}/contacts", "contact_id", EVERYONE, "contacts"),
    *_resource("peer_links", f"{_AGENT}/peer-links", "link_id", EVERYONE, "peer-links"),
    *_resource("webhooks", f"{_AGENT}/webhooks", "webhook_id", MEMBERS),
    Route("webhooks.rotate", "POST", f"{_AGENT}/webhooks/<webhook_id>/rotate-secret", MEMBERS, key="gated"),
    Route("webhooks.test", "POST", f"{_AGENT}/webhooks/<webhook_id>/test", MEMBERS),
    *_resource("inbound_webhooks", f"{_AGENT}/inbound-webhooks", "webhook_id", MEMBERS),
    Route(
        "inbound_webhooks.rotate", "POST", f"{_AGENT}/inbound-webhooks/<webhook_id>/rotate-secret", MEMBERS, key="gated"
    ),
    Route(
        "inbound.receive",
        "POST",
        "/webhooks/inbound/agents/<webhook_id>",
        URL_SECRET,
        None,
        "gated",
        INBOUND,
        appends=True,
    ),
    Route("operations.read", "GET", "/operations/<operation_id>", EVERYONE, "operations:read"),
]

ROUTES: Mapping[str, Route] = {route.name: route for route in _ROWS}
SCOPES = tuple(sorted({route.scope for route in _ROWS if route.scope}))
