"""Fair locks."""

from collections.abc import Iterable
from uuid import UUID

from sqlalchemy import Connection, text

_JOIN_QUEUES = {
    to_change: text(f"SELECT {function}(lock) FROM unnest(CAST(:locks AS bigint[])) AS lock")
    for to_change, function in ((False, "pg_advisory_xact_lock_shared"), (True, "pg_advisory_xact_lock"))
}


def queue_for_authority(connection: Connection, subject_ids: Iterable[str], *, to_change: bool = False) -> None:
    """First come, first served, on an agent, an application or an organization. Call it before locking their rows.

    PostgreSQL lets FOR SHARE overtake a waiting update, so a stream of writes could put a revocation off for ever.
    Advisory locks keep their order. SQLite's writers already take turns.
    """
    if connection.dialect.name == "postgresql":
        locks = sorted({UUID(subject_id).int % 2**63 for subject_id in subject_ids})
        connection.execute(_JOIN_QUEUES[to_change], {"locks": locks})
