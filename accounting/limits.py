"""An application's limits, and how much of them it has used."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Select, and_, delete, insert, select, update

from accounting.tables import meters, usage


def month_of(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms // 1000, UTC):%Y-%m}"


def open_meter(connection: Connection, application_id: str) -> None:
    connection.execute(insert(meters).values(application_id=application_id))


def close_meter(connection: Connection, application_id: str) -> None:
    connection.execute(delete(meters).where(meters.c.application_id == application_id))


def set_limits(connection: Connection, application_id: str, **limits: int | None) -> None:
    """`allowance` and `concurrency`; None lifts one."""
    if limits:
        connection.execute(update(meters).where(meters.c.application_id == application_id).values(limits))


def usage_query(application_id: str, now_ms: int) -> Select[*tuple[Any, ...]]:
    """One row: allowance, concurrency, and `used`, which is None before the month's first operation."""
    this_month = and_(usage.c.application_id == meters.c.application_id, usage.c.month == month_of(now_ms))
    query: Select[*tuple[Any, ...]] = select(meters.c.allowance, meters.c.concurrency, usage.c.used)
    return query.select_from(meters.outerjoin(usage, this_month)).where(meters.c.application_id == application_id)
