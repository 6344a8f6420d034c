"""Applications: the unit that owns keys, provider accounts, an allowance and an idempotency namespace."""

from typing import Any

from sqlalchemy import Connection, insert, select, update
from sqlalchemy.exc import IntegrityError

from accounting.limits import month_of, open_meter, set_limits, usage_query
from ledger.access.audit import Actor, audit
from ledger.access.tables import applications
from ledger.store.clock import iso, new_id
from ledger.store.locks import queue_for_authority
from ledger.store.store import Store
from schemas.errors import ApiError
from schemas.names import check_name

_LIMITS = ("allowance", "concurrency")


def create_application(store: Store, actor: Actor, name: str, **options: Any) -> None:
    """`options` are those of `change_application`."""
    row = {"id": new_id(), "organization_id": actor.organization_id, "name": check_name("application", name)}
    try:
        with store.database.transaction() as connection:
            connection.execute(insert(applications).values(**row, requires_key=False, created_at=store.now()))
            open_meter(connection, row["id"])
            _apply(connection, row["id"], options)
            audit(store, connection, actor, "application.created", application=name, **options)
    except IntegrityError:
        raise ApiError("already_exists", f"An application named {name} already exists.") from None


def change_application(store: Store, actor: Actor, name: str, **options: Any) -> None:
    """Any of `allowance`, `concurrency`, `retention_seconds` and `requires_key`."""
    application_id = find_application(store, actor, name)
    with store.database.transaction() as connection:
        _apply(connection, application_id, options)
        audit(store, connection, actor, "application.changed", application=name, **options)


def find_application(store: Store, actor: Actor, name: str) -> str:
    """Its id."""
    own = select(applications.c.id).where(applications.c.organization_id == actor.organization_id)
    if row := store.database.row(own.where(applications.c.name == check_name("application", name))):
        return str(row.id)
    raise ApiError("not_found", f"This organization has no application named {name}.")


def list_applications(store: Store, actor: Actor, name: str | None = None) -> list[dict[str, Any]]:
    query = select(applications).where(applications.c.organization_id == actor.organization_id)
    if name is not None:
        query = query.where(applications.c.id == find_application(store, actor, name))
    return [
        {
            "name": row.name,
            **read_usage(store, row.id),
            "retention_seconds": row.retention_seconds,
            "requires_key": row.requires_key,
            "held": row.held_at is not None,
            "created_at": iso(row.created_at),
        }
        for row in store.database.rows(query.order_by(applications.c.name))
    ]


def read_usage(store: Store, application_id: str) -> dict[str, Any]:
    now = store.now()
    [row] = store.database.rows(usage_query(application_id, now))
    return {"month": month_of(now), "used": row.used or 0, "allowance": row.allowance, "concurrency": row.concurrency}


def _apply(connection: Connection, application_id: str, options: dict[str, Any]) -> None:
    queue_for_authority(connection, [application_id], to_change=True)
    # The meter first: admissions lock in this order too.
    set_limits(connection, application_id, **{name: options[name] for name in _LIMITS if name in options})
    if own := {name: value for name, value in options.items() if name not in _LIMITS}:
        connection.execute(update(applications).where(applications.c.id == application_id).values(own))
