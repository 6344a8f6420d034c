"""Organizations: the boundary that nothing crosses."""

from typing import Any

from sqlalchemy import select, text

from ledger.access.tables import organizations
from ledger.store.clock import iso, new_id
from ledger.store.store import Store
from schemas.errors import ApiError
from schemas.names import check_name

DEFAULT_ORGANIZATION = "default"

_CREATE = text(
    "INSERT INTO organizations (id, name, created_at) VALUES (:id, :name, :now) ON CONFLICT (name) DO NOTHING"
)


def find_organization(store: Store, name: str, *, create: bool = False) -> str:
    """Its id. Only commands that create something create an organization, so a typo elsewhere is an error."""
    by_name = select(organizations.c.id).where(organizations.c.name == check_name("organization", name))
    if row := store.database.row(by_name):
        return str(row.id)
    if not create and name != DEFAULT_ORGANIZATION:
        raise ApiError("not_found", f"There is no organization named {name}.")
    with store.database.transaction() as connection:
        connection.execute(_CREATE, {"id": new_id(), "name": name, "now": store.now()})
        return str(connection.execute(by_name).scalar_one())


def list_organizations(store: Store) -> list[dict[str, Any]]:
    rows = store.database.rows(select(organizations).order_by(organizations.c.name))
    return [{"name": row.name, "created_at": iso(row.created_at)} for row in rows]
