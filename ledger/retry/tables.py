from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, Table, Text

from ledger.store.tables import Id, metadata

# One row per keyed write. It is inserted empty, which takes the key, and filled before the commit.
receipts = Table(
    "receipts",
    metadata,
    Column("id", Id, primary_key=True),
    Column("key_hash", LargeBinary, nullable=False, unique=True),
    Column("fingerprint", LargeBinary, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("route", Text, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
    Column("status", Integer),
    # JSON: the ids that it concerns, against which a replay is authorised.
    Column("resources", Text),
    Column("sealed_reply", LargeBinary),
    Index("ix_receipts_to_erase", "expires_at"),
)
