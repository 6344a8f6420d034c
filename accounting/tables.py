from sqlalchemy import BigInteger, Column, ForeignKey, Integer, MetaData, Table, Text

metadata = MetaData(naming_convention={"pk": "pk_%(table_name)s", "fk": "fk_%(table_name)s_%(column_0_name)s"})

# One row per application. Admissions take turns on it, which is what makes the counts exact.
meters = Table(
    "meters",
    metadata,
    Column("application_id", Text, primary_key=True),
    Column("allowance", BigInteger),
    Column("concurrency", Integer),
)

usage = Table(
    "usage",
    metadata,
    Column("application_id", ForeignKey(meters.c.application_id, ondelete="CASCADE"), primary_key=True),
    Column("month", Text, primary_key=True),
    Column("used", BigInteger, nullable=False),
)
