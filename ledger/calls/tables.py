from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)

from ledger.access.tables import owning_application
from ledger.store.tables import Id, metadata

# SQLite uses a partial index only for a query that repeats its condition to the letter.
IS_IN_FLIGHT = "state IN ('admitted', 'started')"
IS_READABLE_CAPTURE = "is_captured AND key_hash IS NOT NULL"


def _partial_index(name: str, *columns: str, where: str, **options: Any) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where), **options)


# `ledger.calls.call.Call` has one field per column, and explains them.
calls = Table(
    "calls",
    metadata,
    Column("id", Id, primary_key=True),
    owning_application(),
    Column("environment", Text, nullable=False),
    Column("policy", Text, nullable=False),
    Column("provider", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("retention_ms", BigInteger, nullable=False),
    Column("key_hash", LargeBinary),
    Column("fingerprint", LargeBinary),
    Column("is_captured", Boolean, nullable=False),
    Column("state", Text, nullable=False),
    Column("reason", Text),
    Column("events", Integer, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("owner_token", Text),
    Column("is_async", Boolean, nullable=False),
    Column("was_unknown", Boolean, nullable=False),
    Column("start_after", BigInteger),
    Column("start_by", BigInteger),
    Column("recover_at", BigInteger),
    Column("settled_at", BigInteger),
    Column("expires_at", BigInteger),
    Column("forget_at", BigInteger),
    Column("sealed_message_id", LargeBinary),
    Column("sealed_result", LargeBinary),
    CheckConstraint(
        "state IN ('admitted', 'started', 'unknown', 'succeeded', 'failed', 'unsent')", name="state_is_known"
    ),
    CheckConstraint(
        "(state IN ('succeeded', 'failed', 'unsent')) = (settled_at IS NOT NULL)", name="settled_calls_have_a_time"
    ),
    CheckConstraint("state <> 'started' OR owner_token IS NOT NULL", name="started_calls_have_an_owner"),
    CheckConstraint(
        "settled_at IS NOT NULL OR (key_hash IS NOT NULL AND expires_at IS NULL)",
        name="unresolved_calls_keep_their_key",
    ),
    CheckConstraint(f"NOT {IS_IN_FLIGHT} OR recover_at IS NOT NULL", name="recovery_sees_calls_in_flight"),
    _partial_index("uq_calls_key", "key_hash", where="key_hash IS NOT NULL", unique=True),
    _partial_index("ix_calls_in_flight", "application_id", "provider", where=IS_IN_FLIGHT),
    _partial_index("ix_calls_to_recover", "state", "recover_at", where="recover_at IS NOT NULL"),
    _partial_index("ix_calls_to_erase", "expires_at", where="expires_at IS NOT NULL"),
    _partial_index("ix_calls_to_forget", "forget_at", where="forget_at IS NOT NULL"),
    _partial_index("ix_calls_captured", "application_id", "environment", "id", where=IS_READABLE_CAPTURE),
)


def _owning_call() -> Column[str]:
    return Column("call_id", ForeignKey(calls.c.id, ondelete="CASCADE"), primary_key=True)


# Apart from the call, so that a change of state does not rewrite an attachment.
call_payloads = Table(
    "call_payloads",
    metadata,
    _owning_call(),
    Column("sealed_payload", LargeBinary, nullable=False),
)

call_events = Table(
    "call_events",
    metadata,
    _owning_call(),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("at", BigInteger, nullable=False),
    Column("event", Text, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("reason", Text),
    sqlite_with_rowid=False,
)
