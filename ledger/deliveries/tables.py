from sqlalchemy import BigInteger, CheckConstraint, Column, ForeignKey, Index, Integer, LargeBinary, Table, Text

from ledger.access.tables import owning_application
from ledger.store.tables import Id, metadata, partial_index

webhooks = Table(
    "webhooks",
    metadata,
    Column("id", Id, primary_key=True),
    # Both None for an agent's webhook or a task's callback, which then has the same id.
    owning_application(nullable=True),
    Column("environment", Text),
    # One event type a line.
    Column("events", Text, nullable=False),
    # The URL, which may hold a secret, and the signing secrets.
    Column("sealed_destination", LargeBinary, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Index("ix_webhooks_application", "application_id"),
)

# The outbox: a row commits with the change that it announces.
deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Id, primary_key=True),
    Column("webhook_id", ForeignKey(webhooks.c.id, ondelete="CASCADE"), nullable=False),
    Column("event", Text, nullable=False),
    Column("subject_id", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    # Attempts made before an operator last asked for it again; the back-off counts from there.
    Column("earlier_attempts", Integer, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    # No attempt starts before this: it is both the back-off and a running attempt's lease.
    Column("not_before", BigInteger, nullable=False),
    Column("recover_at", BigInteger),
    Column("finished_at", BigInteger),
    Column("sealed_body", LargeBinary, nullable=False),
    CheckConstraint("(state = 'pending') = (recover_at IS NOT NULL)", name="recovery_sees_pending_deliveries"),
    CheckConstraint("(state IN ('delivered', 'failed')) = (finished_at IS NOT NULL)", name="finished_ones_have_a_time"),
    Index("ix_deliveries_webhook", "webhook_id", "id"),
    partial_index("ix_deliveries_to_recover", "recover_at", where="recover_at IS NOT NULL"),
    partial_index("ix_deliveries_to_forget", "finished_at", where="finished_at IS NOT NULL"),
)

delivery_attempts = Table(
    "delivery_attempts",
    metadata,
    Column("delivery_id", ForeignKey(deliveries.c.id, ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("started_at", BigInteger, nullable=False),
    # None while it runs, and for good if its worker died.
    Column("outcome", Text),
    sqlite_with_rowid=False,
)
