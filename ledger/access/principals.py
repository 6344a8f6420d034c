"""Who calls the agent API: a member, through a personal or an organization key, or a service. Nothing is cached."""

import time
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

import msgspec
from sqlalchemy import Connection, bindparam, select, text

from ledger.access.audit import Actor
from ledger.access.callers import token_hash
from ledger.access.tables import identities, identity_keys
from ledger.store.reading import Reader
from ledger.store.store import Store
from schemas.errors import ApiError
from schemas.names import PERSONAL, SERVICE


class Principal(msgspec.Struct, frozen=True):
    key_id: str
    kind: str
    identity_id: str
    organization_id: str
    # A member's email address, or a service's name.
    name: str
    scopes: str
    key_expires_at: int | None
    identity_expires_at: int | None
    # On the monotonic clock.
    read_at: float = msgspec.field(default_factory=time.monotonic)

    @property
    def namespace(self) -> str:
        """Whose idempotency keys these are. A service's outlive its tokens."""
        return self.identity_id if self.kind == SERVICE else self.key_id

    @property
    def owner_id(self) -> str:
        """Who owns what it creates."""
        return self.identity_id if self.kind == PERSONAL else self.organization_id

    @property
    def actor(self) -> Actor:
        return Actor(self.organization_id, self.key_id)


_key, _identity = identity_keys.c, identities.c
_USABLE = (
    select(
        *(_key.id, _key.kind, _key.identity_id, _identity.organization_id, _identity.name, _identity.scopes),
        *(_key.expires_at, _identity.expires_at),
    )
    # PostgreSQL locks in this order, and so must whoever changes an identity's keys.
    .join_from(identities, identity_keys)
    .where(_key.revoked_at.is_(None), _identity.disabled_at.is_(None))
)
_BY_TOKEN = _USABLE.where(_key.token_hash == bindparam("token_hash"))
_BY_ID = _USABLE.where(_key.id == bindparam("key_id"))
_JOIN_QUEUES = {
    to_change: text(f"SELECT {function}(lock) FROM unnest(CAST(:locks AS bigint[])) AS lock")
    for to_change, function in ((False, "pg_advisory_xact_lock_shared"), (True, "pg_advisory_xact_lock"))
}


def principal_with_token(store: Store, token: str) -> Principal:
    return _live(store, store.database.values(_BY_TOKEN, {"token_hash": token_hash(store, token)}))


def principal_now(reader: Reader, earlier: Principal) -> Principal:
    return _live(reader.store, reader.one(_BY_ID, key_id=earlier.key_id))


def queue_for_authority(connection: Connection, subject_ids: Iterable[str], *, to_change: bool = False) -> None:
    """First come, first served, on an agent or on an organization's identities. Call it before locking their rows.

    PostgreSQL lets FOR SHARE overtake a waiting update, so a stream of writes could put a revocation off for ever.
    Advisory locks keep their order. SQLite's writers already take turns.
    """
    if connection.dialect.name == "postgresql":
        locks = sorted({UUID(subject_id).int % 2**63 for subject_id in subject_ids})
        connection.execute(_JOIN_QUEUES[to_change], {"locks": locks})


def _live(store: Store, row: Sequence[Any] | None) -> Principal:
    if row is not None:
        principal, now = Principal(*row), store.now()
        if all(now < end for end in (principal.key_expires_at, principal.identity_expires_at) if end is not None):
            return principal
    raise ApiError("unauthenticated", "The key is unknown, revoked or expired, or its owner is disabled.")
