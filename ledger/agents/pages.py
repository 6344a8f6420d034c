"""Numbered pages of a list."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import func, select

from ledger.agents.authority import Asked
from ledger.store.database import AnyRow, AnySelect
from ledger.store.reading import Reader
from schemas.errors import ApiError

PAGE_SIZE_MAX = 100


class Page(NamedTuple):
    total: int
    number: int
    size: int
    results: list[dict[str, Any]]


def read_page(reader: Reader, asked: Asked, query: AnySelect, describe: Callable[[AnyRow], dict[str, Any]]) -> Page:
    number, size = asked.fields["page"], min(asked.fields["page_size"], PAGE_SIZE_MAX)
    [(total,)] = reader.rows(select(func.count()).select_from(query.order_by(None).subquery()))
    if number > 1 and (number - 1) * size >= total:
        raise ApiError("not_found", f"There is no page {number}: the list has {total} items.")
    return Page(
        total, number, size, [describe(row) for row in reader.rows(query.limit(size).offset((number - 1) * size))]
    )
