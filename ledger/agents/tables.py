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
    UniqueConstraint,
)

from ledger.access.tables import organizations
from ledger.store.tables import Id, metadata, partial_index

IS_OPEN = "state IN ('pending', 'published')"

# Writes read this row FOR SHARE, so it carries no counter.
agents = Table(
    "agents",
    metadata,
    Column("id", Id, primary_key=True),
    Column("organization_id", ForeignKey(organizations.c.id), nullable=False),
    # A member, or the organization itself.
    Column("owner_id", Id, nullable=False),
    Column("kind", Text, nullable=False),
    Column("is_active", Boolean, nullable=False),
    Column("placement", Text, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("deleted_at", BigInteger),
    Column("name_mark", LargeBinary, nullable=False),
    Column("sealed_profile", LargeBinary, nullable=False),
    Index("ix_agents_owner", "owner_id", "kind", "id"),
    partial_index("uq_agents_name", "owner_id", "kind", "name_mark", where="deleted_at IS NULL", unique=True),
)


def _agent(name: str = "agent_id", *, nullable: bool = False, primary_key: bool = False) -> Column[str]:
    return Column(name, ForeignKey(agents.c.id, ondelete="CASCADE"), nullable=nullable, primary_key=primary_key)


def _part_of_agent(name: str) -> Table:
    """`ledger.agents.parts` works on these."""
    return Table(
        name,
        metadata,
        Column("id", Id, primary_key=True),
        _agent(),
        # What must be unique within the agent: a name or an address.
        Column("mark", LargeBinary, nullable=False),
        Column("sealed_fields", LargeBinary, nullable=False),
        Column("created_at", BigInteger, nullable=False),
        Column("updated_at", BigInteger, nullable=False),
        UniqueConstraint("agent_id", "mark"),
    )


contacts = _part_of_agent("contacts")
# Each shares its id with the row in `webhooks` that holds its URL and secret.
agent_webhooks = _part_of_agent("agent_webhooks")
inbound_webhooks = _part_of_agent("inbound_webhooks")

peer_links = Table(
    "peer_links",
    metadata,
    Column("id", Id, primary_key=True),
    _agent("agent_a_id"),
    _agent("agent_b_id"),
    Column("is_enabled", Boolean, nullable=False),
    Column("messages_per_window", Integer, nullable=False),
    Column("window_hours", Integer, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    CheckConstraint("agent_a_id < agent_b_id", name="a_pair_has_one_order"),
    UniqueConstraint("agent_a_id", "agent_b_id"),
    Index("ix_peer_links_b", "agent_b_id"),
)

# Writers take turns on this row, so that events commit in the order of their positions and a cursor skips none.
timelines = Table("timelines", metadata, _agent(primary_key=True), Column("length", BigInteger, nullable=False))

timeline_events = Table(
    "timeline_events",
    metadata,
    _agent(primary_key=True),
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("id", Id, nullable=False),
    Column("size", Integer, nullable=False),
    Column("sealed_event", LargeBinary, nullable=False),
)

tasks = Table(
    "tasks",
    metadata,
    Column("id", Id, primary_key=True),
    Column("organization_id", ForeignKey(organizations.c.id), nullable=False),
    Column("owner_id", Id, nullable=False),
    _agent(nullable=True),
    Column("status", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("deleted_at", BigInteger),
    Column("sealed_fields", LargeBinary, nullable=False),
    Index("ix_tasks_owner", "owner_id", "id"),
    Index("ix_tasks_agent", "agent_id", "id"),
)

# The outbox of work for consumers. An input has the id of its message or task.
inputs = Table(
    "inputs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("organization_id", Id, nullable=False),
    _agent(nullable=True),
    # Where its content is: at this position in the agent's timeline, or else in `tasks`.
    Column("position", BigInteger),
    Column("state", Text, nullable=False),
    Column("blocked_reason", Text),
    Column("created_at", BigInteger, nullable=False),
    Column("recover_at", BigInteger),
    CheckConstraint(f"({IS_OPEN}) = (recover_at IS NOT NULL)", name="recovery_sees_open_inputs"),
    partial_index("ix_inputs_open", "agent_id", where=IS_OPEN),
    partial_index("ix_inputs_to_recover", "recover_at", where="recover_at IS NOT NULL"),
)
