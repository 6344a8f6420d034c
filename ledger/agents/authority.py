"""What a principal may reach. The same checks run for a read, for a write's transaction, and for its replay."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, bindparam, select

from ledger.access.principals import Principal
from ledger.access.tables import agent_grants
from ledger.agents.tables import agents, tasks
from ledger.retry.routes import Route
from ledger.store.reading import Reader
from schemas.errors import ApiError
from schemas.names import SERVICE, is_id

AGENT, BROWSER = "agent", "browser"


class Agent(msgspec.Struct):
    id: str
    organization_id: str
    owner_id: str
    kind: str
    is_active: bool
    placement: str
    revision: int
    created_at: int
    updated_at: int
    deleted_at: int | None
    name_mark: bytes
    sealed_profile: bytes

    @property
    def life_state(self) -> str:
        return "active" if self.deleted_at is None else "expired"

    def profile(self, reader: Reader) -> dict[str, Any]:
        profile: dict[str, Any] = reader.open(self.sealed_profile, f"agent/{self.id}")
        return profile


@dataclass(slots=True)
class Asked:
    """A request that has been authorised."""

    who: Principal
    ids: Mapping[str, str]
    # The body or the query, validated.
    fields: dict[str, Any] = field(default_factory=dict)
    # The agent in the path, if there is one.
    found: Agent | None = None
    # Where callers reach the gateway, for the URLs that an answer holds.
    base_url: str = ""

    @property
    def agent(self) -> Agent:
        if self.found is None:
            raise LookupError("This route has no agent in its path.")
        return self.found


SELECT_AGENTS = select(*(agents.c[name] for name in Agent.__struct_fields__))
_AGENT = SELECT_AGENTS.where(agents.c.id == bindparam("id"))
_GRANT = select(agent_grants.c.agent_id).where(
    agent_grants.c.identity_id == bindparam("identity_id"), agent_grants.c.agent_id == bindparam("agent_id")
)
_TASK = select(tasks.c.owner_id, tasks.c.agent_id, tasks.c.deleted_at).where(tasks.c.id == bindparam("id"))


def check_route(who: Principal, route: Route) -> None:
    if who.kind not in route.callers:
        raise ApiError(
            "forbidden", f"This route needs a {' or '.join(route.callers)} key, and this is a {who.kind} key."
        )
    if who.kind == SERVICE and route.scope and route.scope not in who.scopes.split():
        raise ApiError("forbidden", f"This service lacks the scope {route.scope}.")


def check_resources(
    reader: Reader, who: Principal, ids: Mapping[str, Any], *, sees_deleted: bool = False
) -> Agent | None:
    """Raise 404 unless every agent and task in `ids` is within reach. Returns the agent that they belong to."""
    if not all(is_id(value) for name, value in ids.items() if name.endswith("_id")):
        raise not_found("resource")
    agent = None
    for name, kind in (("agent_id", AGENT), ("browser_id", BROWSER)):
        if name in ids:
            agent = reach_agent(reader, who, ids[name], kind, sees_deleted=sees_deleted and "task_id" not in ids)
    if "peer_agent_id" in ids:
        reach_agent(reader, who, ids["peer_agent_id"], AGENT, sees_deleted=True)
    if "task_id" in ids:
        owner_id, agent_id, deleted_at = reader.one(_TASK, id=ids["task_id"]) or (None, None, None)
        if owner_id != who.owner_id or ids.get("browser_id", agent_id) != agent_id or (deleted_at and not sees_deleted):
            raise not_found("task")
    return agent


def reach_agent(reader: Reader, who: Principal, agent_id: str, kind: str, *, sees_deleted: bool = False) -> Agent:
    agent = read_agent(reader, agent_id)
    if agent is not None and agent.kind == kind and (sees_deleted or agent.deleted_at is None):
        if who.kind != SERVICE and agent.owner_id == who.owner_id:
            return agent
        if who.kind == SERVICE and reader.one(_GRANT, identity_id=who.identity_id, agent_id=agent_id):
            return agent
    raise not_found("agent")


def read_agent(reader: Reader, agent_id: str) -> Agent | None:
    row = reader.one(_AGENT, id=agent_id)
    return None if row is None else Agent(*row)


def within_reach(who: Principal) -> ColumnElement[bool]:
    """`reach_agent` as a condition on `agents`."""
    if who.kind == SERVICE:
        return agents.c.id.in_(select(agent_grants.c.agent_id).where(agent_grants.c.identity_id == who.identity_id))
    return agents.c.owner_id == who.owner_id


def require_active(agent: Agent) -> None:
    if not agent.is_active:
        raise ApiError("agent_inactive", "The agent is inactive, so it takes no input. Activate it first.")


def not_found(what: str) -> ApiError:
    return ApiError("not_found", f"There is no such {what}, or this key cannot reach it.")
