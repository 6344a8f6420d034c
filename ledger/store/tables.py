"""The ledger's table registry, and the store's own tables."""

from sqlalchemy import BigInteger, Column, Index, LargeBinary, MetaData, Table, Text, text

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)

# Byte order, so that PostgreSQL sorts ids as SQLite and Python do, and quickly.
Id = Text().with_variant(Text(collation="C"), "postgresql")


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


wrapped_keys = Table(
    "wrapped_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("wrapped", LargeBinary, nullable=False),
)

chore_runs = Table(
    "chore_runs",
    metadata,
    Column("name", Text, primary_key=True),
    Column("finished_at", BigInteger, nullable=False),
)
