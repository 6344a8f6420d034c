"""Agents and browser-use agents: creating, changing, stopping, deleting and restoring them."""

from typing import Any

from msgspec.structs import asdict, replace
from sqlalchemy import insert, select, update

from ledger.access.identities import grant_agents
from ledger.agents.authority import AGENT, BROWSER, SELECT_AGENTS, Agent, Asked, within_reach
from ledger.agents.inputs import DEFAULT_PLACEMENT, cancel_inputs, has_open_inputs
from ledger.agents.pages import Page, read_page
from ledger.agents.tables import agents, timelines
from ledger.agents.tasks import cancel_tasks
from ledger.retry.work import Done, Work
from ledger.store.clock import iso, new_id
from ledger.store.reading import Reader
from schemas.errors import invalid_field
from schemas.names import SERVICE

_NEW_PROFILE = {AGENT: {"charter": "", "whitelist_policy": "manual", "addresses": {}}, BROWSER: {}}
_PATHS = {AGENT: ("agent_id", "/api/v1/agents/{}/"), BROWSER: ("browser_id", "/api/v1/agents/browser-use/{}/")}


def create_agent(work: Work, asked: Asked, kind: str = AGENT) -> Done:
    who, agent_id, fields = asked.who, new_id(), dict(asked.fields)
    is_active = fields.pop("is_active", True)
    agent = Agent(
        agent_id,
        who.organization_id,
        who.owner_id,
        kind,
        is_active,
        DEFAULT_PLACEMENT,
        1,
        work.now,
        work.now,
        None,
        b"",
        b"",
    )
    agent = _with_profile(work, agent, {"name": f"Agent {agent_id[-8:]}"} | _NEW_PROFILE[kind] | fields)
    work.connection.execute(insert(agents).values(asdict(agent)))
    work.append(timelines, agent_id=agent_id, length=0)
    if who.kind == SERVICE:
        grant_agents(work.connection, who.identity_id, [agent_id])
    name, path = _PATHS[kind]
    return Done(
        201, _describe(work, asked, agent), {name: agent_id}, _etag(agent) | {"location": path.format(agent_id)}
    )


def list_agents(reader: Reader, asked: Asked, kind: str = AGENT) -> Page:
    own = SELECT_AGENTS.where(within_reach(asked.who), agents.c.kind == kind, agents.c.deleted_at.is_(None))
    return read_page(reader, asked, own.order_by(agents.c.id.desc()), lambda row: _describe(reader, asked, Agent(*row)))


def show_agent(reader: Reader, asked: Asked) -> Done:
    return _shown(reader, asked, asked.agent)


def change_agent(work: Work, asked: Asked) -> Done:
    """Fields that are left out keep their values."""
    fields = dict(asked.fields)
    agent = replace(asked.agent, is_active=fields.pop("is_active", asked.agent.is_active))
    return _shown(work, asked, _save(work, _with_profile(work, agent, agent.profile(work) | fields)))


def set_active(work: Work, asked: Asked, is_active: bool) -> Done:
    if is_updated := bool(asked.agent.is_active) != is_active:
        _save(work, replace(asked.agent, is_active=is_active))
    return Done(200, {"status": "activated" if is_active else "deactivated", "updated": is_updated})


def stop_agent(work: Work, asked: Asked) -> Done:
    """Drop the work that is queued. The agent goes on taking new inputs."""
    return Done(
        200, {"stopping": True, "cancelled_inputs": cancel_inputs(work, asked.agent.id), "processing_active": False}
    )


def delete_agent(work: Work, asked: Asked) -> Done:
    """Its history, contacts and links are kept for a restore, and its name is freed."""
    _save(work, replace(asked.agent, is_active=False, deleted_at=work.now))
    cancel_tasks(work, asked.agent.id)
    cancel_inputs(work, asked.agent.id)
    return Done(204, None)


def restore_agent(work: Work, asked: Asked) -> Done:
    """It comes back inactive."""
    agent = asked.agent
    if agent.deleted_at is not None:
        agent = _save(work, _with_profile(work, replace(agent, deleted_at=None), agent.profile(work)))
    return _shown(work, asked, agent)


def show_processing(reader: Reader, asked: Asked) -> Done:
    return Done(200, {"processing_active": has_open_inputs(reader, asked.agent.id)})


def check_name_is_free(reader: Reader, agent: Agent) -> None:
    peer = agents.c
    same = (peer.owner_id == agent.owner_id, peer.kind == agent.kind, peer.name_mark == agent.name_mark)
    if reader.rows(select(peer.id).where(*same, peer.deleted_at.is_(None), peer.id != agent.id)):
        raise invalid_field("name", "Its owner already has an agent with this name.")


def _with_profile(work: Work, agent: Agent, profile: dict[str, Any]) -> Agent:
    agent = replace(agent, name_mark=work.mark(profile["name"]), sealed_profile=work.seal(profile, f"agent/{agent.id}"))
    check_name_is_free(work, agent)
    return agent


def _save(work: Work, agent: Agent) -> Agent:
    agent = replace(agent, revision=agent.revision + 1, updated_at=work.now)
    changing = {name: value for name, value in asdict(agent).items() if name not in ("id", "organization_id")}
    work.connection.execute(update(agents).where(agents.c.id == agent.id).values(changing))
    return agent


def _shown(reader: Reader, asked: Asked, agent: Agent) -> Done:
    return Done(200, _describe(reader, asked, agent), headers=_etag(agent))


def _etag(agent: Agent) -> dict[str, str]:
    return {"etag": f'"{agent.revision}"'}


def _describe(reader: Reader, asked: Asked, agent: Agent) -> dict[str, Any]:
    shared = {
        "id": agent.id,
        **agent.profile(reader),
        "created_at": iso(agent.created_at),
        "updated_at": iso(agent.updated_at),
    }
    if agent.kind == BROWSER:
        return shared | {"user_email": asked.who.name}
    is_personal = agent.owner_id != agent.organization_id
    return shared | {
        "is_active": bool(agent.is_active),
        "life_state": agent.life_state,
        "user_id": agent.owner_id if is_personal else None,
        "organization_id": None if is_personal else agent.organization_id,
    }
