"""Members and services, and their keys. A token is shown once, and is never stored or replayed."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, delete, insert, or_, select, update
from sqlalchemy.exc import IntegrityError

from ledger.access.audit import Actor, audit
from ledger.access.callers import token_hash
from ledger.access.keys import key_status
from ledger.access.tables import agent_grants, identities, identity_keys
from ledger.store.clock import SECOND, iso, new_id
from ledger.store.database import AnyRow
from ledger.store.locks import queue_for_authority
from ledger.store.store import Store
from schemas.errors import ApiError, invalid_field
from schemas.names import MEMBER, SERVICE, check_name

KEY_PREFIXES = {MEMBER: "mk_", SERVICE: "sk_"}


def create_identity(
    store: Store,
    actor: Actor,
    name: str,
    key_kind: str,
    scopes: Iterable[str] = (),
    agent_ids: Iterable[str] = (),
    expires_at: int | None = None,
) -> tuple[str, str, str]:
    """A member or a service, with its first key: their two ids and the token."""
    identity_id, kind = new_id(), _identity_kind(key_kind)
    row = {"id": identity_id, "organization_id": actor.organization_id, "kind": kind, "name": name}
    rights = {"scopes": "\n".join(sorted(set(scopes))), "expires_at": expires_at}
    try:
        with store.database.transaction() as connection:
            connection.execute(insert(identities).values(**row, **rights, created_at=store.now()))
            grant_agents(connection, identity_id, agent_ids)
            audit(store, connection, actor, f"{kind}.created", name=name, scopes=sorted(scopes), agents=list(agent_ids))
            return identity_id, *_issue(store, connection, identity_id, key_kind)
    except IntegrityError:
        raise ApiError("already_exists", f"This organization already has a {kind} {name}.") from None


def add_identity_key(
    store: Store, actor: Actor, name: str, key_kind: str, replace_after_seconds: int | None = None
) -> tuple[str, str]:
    """Its id and token. With `replace_after_seconds`, the identity's other keys stop then."""
    identity_id = find_identity(store, actor, _identity_kind(key_kind), name).id
    with _changing(store, actor, identity_id) as connection:
        if replace_after_seconds is not None:
            end, key = store.now() + replace_after_seconds * SECOND, identity_keys.c
            outlasting = (key.identity_id == identity_id, or_(key.expires_at.is_(None), key.expires_at > end))
            connection.execute(update(identity_keys).where(*outlasting).values(expires_at=end))
        key_id, token = _issue(store, connection, identity_id, key_kind)
        audit(store, connection, actor, "key.added", key_id=key_id, name=name, grace_seconds=replace_after_seconds)
    return key_id, token


def revoke_identity_key(store: Store, actor: Actor, key_id: str) -> None:
    named = identity_keys.c.id == check_name("key", key_id)
    own = select(identities.c.id).join(identity_keys).where(identities.c.organization_id == actor.organization_id)
    if (holder := store.database.row(own.where(named))) is None:
        raise ApiError("not_found", f"This organization has no key {key_id}.")
    with _changing(store, actor, holder.id) as connection:
        connection.execute(update(identity_keys).where(named).values(revoked_at=store.now()))
        audit(store, connection, actor, "key.revoked", key_id=key_id)


def revoke_all_keys(store: Store, actor: Actor, kind: str, name: str) -> None:
    identity_id = find_identity(store, actor, kind, name).id
    live = (identity_keys.c.identity_id == identity_id, identity_keys.c.revoked_at.is_(None))
    with _changing(store, actor, identity_id) as connection:
        connection.execute(update(identity_keys).where(*live).values(revoked_at=store.now()))
        audit(store, connection, actor, f"{kind}.revoked", name=name)


def change_identity(store: Store, actor: Actor, kind: str, name: str, **values: int | None) -> None:
    """`disabled_at` or `expires_at`."""
    identity_id = find_identity(store, actor, kind, name).id
    with _changing(store, actor, identity_id) as connection:
        connection.execute(update(identities).where(identities.c.id == identity_id).values(values))
        audit(store, connection, actor, f"{kind}.changed", name=name, **values)


def change_rights(
    store: Store, actor: Actor, name: str, scopes: tuple[set[str], set[str]], agent_ids: tuple[set[str], set[str]]
) -> None:
    """Each pair is what to add to a service, and what to take from it."""
    service_id = find_identity(store, actor, SERVICE, name).id
    named, own_grants = identities.c.id == service_id, agent_grants.c.identity_id == service_id
    with _changing(store, actor, service_id) as connection:
        held = set(connection.execute(select(identities.c.scopes).where(named)).scalar_one().split())
        granted = set(connection.execute(select(agent_grants.c.agent_id).where(own_grants)).scalars())
        # Otherwise a typo would leave the right in place and report success.
        if missing := (scopes[1] - held) | (agent_ids[1] - granted):
            raise invalid_field("drop", f"{name} does not have {min(missing)!r}.")
        now_held = sorted((held | scopes[0]) - scopes[1])
        connection.execute(update(identities).where(named).values(scopes="\n".join(now_held)))
        grant_agents(connection, service_id, agent_ids[0] - granted)
        connection.execute(delete(agent_grants).where(own_grants, agent_grants.c.agent_id.in_(agent_ids[1])))
        agents = {"agents_added": sorted(agent_ids[0]), "agents_dropped": sorted(agent_ids[1])}
        audit(store, connection, actor, "service.changed", name=name, scopes=now_held, **agents)


def grant_agents(connection: Connection, identity_id: str, agent_ids: Iterable[str]) -> None:
    if rows := [{"identity_id": identity_id, "agent_id": agent_id} for agent_id in set(agent_ids)]:
        connection.execute(insert(agent_grants), rows)


def find_identity(store: Store, actor: Actor, kind: str, name: str) -> AnyRow:
    """By name or by id."""
    own = select(identities).where(identities.c.organization_id == actor.organization_id, identities.c.kind == kind)
    if name.isprintable() and (
        row := store.database.row(own.where(or_(identities.c.name == name, identities.c.id == name)))
    ):
        return row
    raise ApiError("not_found", f"This organization has no {kind} {name}.")


def list_identities(store: Store, actor: Actor, kind: str) -> list[dict[str, Any]]:
    own = select(identities).where(identities.c.organization_id == actor.organization_id, identities.c.kind == kind)
    return [_summarize(row) for row in store.database.rows(own.order_by(identities.c.name))]


def show_identity(store: Store, actor: Actor, kind: str, name: str) -> dict[str, Any]:
    identity, now = find_identity(store, actor, kind, name), store.now()
    keys = select(identity_keys).where(identity_keys.c.identity_id == identity.id).order_by(identity_keys.c.created_at)
    grants = select(agent_grants.c.agent_id).where(agent_grants.c.identity_id == identity.id)
    agents = {"agents": sorted(row.agent_id for row in store.database.rows(grants))} if kind == SERVICE else {}
    listed = [
        {"key_id": key.id, "kind": key.kind, "status": key_status(key, now), "created_at": iso(key.created_at)}
        for key in store.database.rows(keys)
    ]
    return _summarize(identity) | agents | {"keys": listed}


@contextmanager
def _changing(store: Store, actor: Actor, identity_id: str) -> Iterator[Connection]:
    """A transaction that runs after the identity's writes in flight, and before its next ones."""
    with store.database.transaction() as connection:
        queue_for_authority(connection, [actor.organization_id], to_change=True)
        connection.execute(select(identities.c.id).where(identities.c.id == identity_id).with_for_update())
        yield connection


def _summarize(row: AnyRow) -> dict[str, Any]:
    if row.kind == MEMBER:
        return {"member_id": row.id, "email": row.name, "disabled": row.disabled_at is not None}
    rights = {"scopes": row.scopes.split(), "expires_at": row.expires_at and iso(row.expires_at)}
    return {"service_id": row.id, "name": row.name, **rights, "disabled": row.disabled_at is not None}


def _identity_kind(key_kind: str) -> str:
    return SERVICE if key_kind == SERVICE else MEMBER


def _issue(store: Store, connection: Connection, identity_id: str, kind: str) -> tuple[str, str]:
    key_id, token = KEY_PREFIXES[_identity_kind(kind)] + secrets.token_hex(10), f"ow_{secrets.token_hex(32)}"
    row = {"id": key_id, "identity_id": identity_id, "kind": kind, "token_hash": token_hash(store, token)}
    connection.execute(insert(identity_keys).values(**row, created_at=store.now()))
    return key_id, token
