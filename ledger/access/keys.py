"""Issues, changes, rotates and revokes application keys."""

import secrets
from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import Connection, insert, select, update

from ledger.access.applications import find_application
from ledger.access.audit import Actor, audit
from ledger.access.callers import token_hash
from ledger.access.tables import application_keys, applications
from ledger.store.clock import SECOND, iso
from ledger.store.database import AnyRow, AnySelect
from ledger.store.store import Store
from schemas.capabilities import check_capability
from schemas.errors import ApiError, invalid_field
from schemas.names import BEARER, ED25519, check_name


def add_key(
    store: Store,
    actor: Actor,
    application: str,
    environment: str,
    kind: str,
    capabilities: Iterable[str] = (),
    public_key: bytes | None = None,
) -> dict[str, Any]:
    """The only time that the secret can be seen."""
    application_id = find_application(store, actor, application)
    grants = sorted(set(map(check_capability, capabilities)))
    with store.database.transaction() as connection:
        issued = _issue(store, connection, application_id, environment, kind, "\n".join(grants), public_key)
        detail = {"application": application, "environment": environment, "allow": grants}
        audit(store, connection, actor, "key.added", key_id=issued["key_id"], **detail)
    return issued


def rotate_key(store: Store, actor: Actor, key_id: str, grace_seconds: int, public_key: bytes | None) -> dict[str, Any]:
    """Issue a key with the same rights. Receipts belong to the application, so it replays the old key's sends."""
    with store.database.transaction() as connection:
        old = _lock(connection, actor, key_id)
        if key_status(old, store.now()) != "active":
            raise ApiError("invalid_request", f"{key_id} is revoked or already rotated. Add a new key instead.")
        if old.kind == ED25519 and public_key is None:
            raise invalid_field("public-key", "Rotating an Ed25519 key needs the new public key.")
        issued = _issue(store, connection, old.application_id, old.environment, old.kind, old.grants, public_key)
        _update(connection, key_id, expires_at=store.now() + grace_seconds * SECOND)
        detail = {"replaced_by": issued["key_id"], "grace_seconds": grace_seconds}
        audit(store, connection, actor, "key.rotated", key_id=key_id, **detail)
    return issued


def revoke_key(store: Store, actor: Actor, key_id: str) -> None:
    with store.database.transaction() as connection:
        if _lock(connection, actor, key_id).revoked_at is None:
            _update(connection, key_id, revoked_at=store.now())
            audit(store, connection, actor, "key.revoked", key_id=key_id)


def change_grants(store: Store, actor: Actor, key_id: str, allow: Iterable[str], deny: Iterable[str]) -> None:
    added, removed = set(map(check_capability, allow)), set(deny)
    with store.database.transaction() as connection:
        held = set(_lock(connection, actor, key_id).grants.splitlines())
        if missing := removed - held:
            # Otherwise a typo would leave the capability in place and report success.
            raise invalid_field("deny", f"{key_id} does not have {min(missing)!r}.")
        grants = sorted((held | added) - removed)
        _update(connection, key_id, grants="\n".join(grants))
        audit(store, connection, actor, "key.changed", key_id=key_id, allow=grants)


def list_keys(store: Store, actor: Actor, application: str | None = None) -> list[dict[str, Any]]:
    query = _own_keys(actor).order_by(applications.c.name, application_keys.c.created_at)
    if application is not None:
        query = query.where(applications.c.id == find_application(store, actor, application))
    return [_describe(row, store.now()) for row in store.database.rows(query)]


def show_key(store: Store, actor: Actor, key_id: str) -> dict[str, Any]:
    return _describe(_found(store.database.row(_own_key(actor, key_id)), key_id), store.now())


def _issue(
    store: Store,
    connection: Connection,
    application_id: str,
    environment: str,
    kind: str,
    grants: str,
    public_key: bytes | None,
) -> dict[str, Any]:
    if public_key is not None and kind != ED25519:
        raise invalid_field("public-key", "Only an Ed25519 key has a public key.")
    key_id = f"key_{secrets.token_hex(10)}"
    secret: str | None = None
    if kind != ED25519:
        secret = f"ow_{secrets.token_hex(32)}"
    elif public_key is None:
        private_key = Ed25519PrivateKey.generate()
        secret = b64encode(private_key.private_bytes_raw()).decode()
        public_key = private_key.public_key().public_bytes_raw()
    if kind == BEARER:
        proof = {"token_hash": token_hash(store, str(secret))}
    else:
        proof = {"sealed_verifier": store.sealer.seal(public_key or str(secret).encode(), f"key/{key_id}")}
    row = {"id": key_id, "application_id": application_id, "environment": environment, "kind": kind, "grants": grants}
    connection.execute(insert(application_keys).values(**row, **proof, created_at=store.now()))
    return {"key_id": key_id, "secret": secret}


def _own_keys(actor: Actor) -> AnySelect:
    query: AnySelect = select(application_keys, applications.c.name.label("application"))
    return query.join_from(application_keys, applications).where(
        applications.c.organization_id == actor.organization_id
    )


def _own_key(actor: Actor, key_id: str) -> AnySelect:
    return _own_keys(actor).where(application_keys.c.id == check_name("key", key_id))


def _lock(connection: Connection, actor: Actor, key_id: str) -> AnyRow:
    return _found(connection.execute(_own_key(actor, key_id).with_for_update(of=application_keys)).first(), key_id)


def _found(row: AnyRow | None, key_id: str) -> AnyRow:
    if row is None:
        raise ApiError("not_found", f"This organization has no key {key_id}.")
    return row


def _update(connection: Connection, key_id: str, **values: Any) -> None:
    connection.execute(update(application_keys).where(application_keys.c.id == key_id).values(values))


def key_status(key: AnyRow, now: int) -> str:
    if key.revoked_at is not None:
        return "revoked"
    if key.expires_at is None:
        return "active"
    return "expiring" if now < key.expires_at else "expired"


def _describe(key: AnyRow, now: int) -> dict[str, Any]:
    return {
        "key_id": key.id,
        "application": key.application,
        "environment": key.environment,
        "kind": key.kind,
        "allow": key.grants.splitlines(),
        "status": key_status(key, now),
        "created_at": iso(key.created_at),
        "expires_at": key.expires_at and iso(key.expires_at),
    }
