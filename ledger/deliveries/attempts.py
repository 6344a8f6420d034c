"""A delivery's attempts. Unlike a call it is repeated until it arrives, and the receiver drops copies by their id."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, insert, select, update

from ledger.access.audit import Actor
from ledger.deliveries.outbox import DELIVERED, FAILED, PENDING
from ledger.deliveries.tables import deliveries, delivery_attempts, webhooks
from ledger.deliveries.webhooks import Destination, find_webhook, open_destination
from ledger.store.clock import HOUR, MINUTE, SECOND, iso
from ledger.store.database import AnyRow
from ledger.store.queues import DELIVER
from ledger.store.reading import Reader
from ledger.store.store import Store
from ledger.store.timers import enqueue_at

# The pause after each failed attempt: about two days in all, which outlasts a weekend's outage.
BACK_OFF_MS = (
    5 * SECOND,
    30 * SECOND,
    2 * MINUTE,
    10 * MINUTE,
    30 * MINUTE,
    HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
    24 * HOUR,
)

_LOCK = (
    select(deliveries, webhooks.c.sealed_destination)
    .join(webhooks)
    .where(deliveries.c.id.in_(bindparam("ids", expanding=True)), deliveries.c.state == PENDING)
    .order_by(deliveries.c.id)
    .with_for_update(of=deliveries)
)
_UPDATE = update(deliveries).where(deliveries.c.id == bindparam("delivery"))
_BEGIN = insert(delivery_attempts)
_END = update(delivery_attempts).where(
    delivery_attempts.c.delivery_id == bindparam("delivery"), delivery_attempts.c.number == bindparam("attempt")
)


@dataclass(frozen=True, slots=True, repr=False)
class Delivery:
    id: str
    attempt: int
    destination: Destination
    body: bytes


class Report(NamedTuple):
    delivery_id: str
    attempt: int
    # A word of ours, such as "http_503" or "timeout".
    outcome: str
    arrived: bool


def begin_delivery(store: Store, delivery_id: str) -> Delivery | None:
    """None if the job is a duplicate, or early."""
    row = store.batched(_begin_all, delivery_id)
    if row is None:
        return None
    destination = open_destination(store, row.webhook_id, row.sealed_destination)
    return Delivery(row.id, row.attempts + 1, destination, store.sealer.unseal(row.sealed_body, f"delivery/{row.id}"))


def end_delivery(store: Store, report: Report) -> None:
    store.batched(_end_all, report)


def list_deliveries(
    store: Store, actor: Actor, webhook_id: str, limit: int, delivery_id: str | None = None
) -> list[dict[str, Any]]:
    own = select(deliveries).where(deliveries.c.webhook_id == find_webhook(store, actor, webhook_id).id)
    if delivery_id is not None:
        own = own.where(deliveries.c.id == delivery_id)
    rows = store.database.rows(own.order_by(deliveries.c.id.desc()).limit(limit))
    outcomes: dict[str, list[dict[str, Any]]] = {row.id: [] for row in rows}
    attempts = select(delivery_attempts).where(delivery_attempts.c.delivery_id.in_(outcomes))
    for attempt in store.database.rows(attempts.order_by(delivery_attempts.c.number)):
        outcomes[attempt.delivery_id].append({"at": iso(attempt.started_at), "outcome": attempt.outcome})
    return [
        {"delivery_id": row.id, "event": row.event, "subject_id": row.subject_id, "state": row.state}
        | {"attempts": outcomes[row.id]}
        for row in rows
    ]


def last_attempt(reader: Reader, webhook_id: str) -> dict[str, Any]:
    """How the newest delivery that has been tried went."""
    own = select(delivery_attempts).join(deliveries).where(deliveries.c.webhook_id == webhook_id)
    found = reader.rows(own.order_by(deliveries.c.id.desc(), delivery_attempts.c.number.desc()).limit(1))
    outcome = (found[0].outcome if found else None) or ""
    status = int(outcome.removeprefix("http_")) if outcome.startswith("http_") else None
    return {
        "last_triggered_at": iso(found[0].started_at) if found else None,
        "last_response_status": status,
        "last_error_message": None if status else outcome or None,
    }


def _begin_all(store: Store, delivery_ids: list[str]) -> list[AnyRow | None]:
    with store.database.transaction() as connection:
        pending, now = _lock_pending(connection, delivery_ids), store.now()
        lease_ends = now + int(2 * store.settings.provider_timeout_seconds * SECOND)
        due = {row.id: row for row in pending.values() if row.not_before <= now}
        # A delivery that kills its worker every time must still come to an end.
        spent = [due.pop(row.id) for row in list(due.values()) if _pause_ms(row, row.attempts) is None]
        _update(connection, [_finish(row, FAILED, now) for row in spent])
        _update(connection, [_put_off(row, lease_ends) | {"attempts": row.attempts + 1} for row in due.values()])
        if due:
            begun = [{"delivery_id": row.id, "number": row.attempts + 1, "started_at": now} for row in due.values()]
            connection.execute(_BEGIN, begun)
    return [due.pop(delivery_id, None) for delivery_id in delivery_ids]


def _end_all(store: Store, reports: list[Report]) -> list[None]:
    with store.database.transaction() as connection:
        pending, now = _lock_pending(connection, [report.delivery_id for report in reports]), store.now()
        changes = {}
        for report in sorted(reports, key=lambda report: report.arrived):
            row = pending.get(report.delivery_id)
            if row is not None and report.arrived:
                changes[row.id] = _finish(row, DELIVERED, now)
            elif row is not None and row.attempts == report.attempt:
                pause_ms = _pause_ms(row, report.attempt)
                changes[row.id] = _finish(row, FAILED, now) if pause_ms is None else _put_off(row, now + pause_ms)
        _update(connection, list(changes.values()))
        ended = [{"delivery": each.delivery_id, "attempt": each.attempt, "outcome": each.outcome} for each in reports]
        connection.execute(_END, ended)
    for change in changes.values():
        if change["state"] == PENDING:
            enqueue_at(store, DELIVER, change["delivery"], change["not_before"])
    return [None] * len(reports)


def _pause_ms(row: AnyRow, attempts: int) -> int | None:
    """The wait after that many attempts; None when they are spent."""
    pauses: tuple[int, ...] = (0, *BACK_OFF_MS)
    this_round: int = attempts - row.earlier_attempts
    return pauses[this_round] if this_round < len(pauses) else None


def _lock_pending(connection: Connection, delivery_ids: list[str]) -> dict[str, AnyRow]:
    return {row.id: row for row in connection.execute(_LOCK, {"ids": delivery_ids})}


def _put_off(row: AnyRow, until: int) -> dict[str, Any]:
    return {"delivery": row.id, "state": PENDING, "not_before": until, "recover_at": until, "finished_at": None}


def _finish(row: AnyRow, state: str, now: int) -> dict[str, Any]:
    return {"delivery": row.id, "state": state, "not_before": now, "recover_at": None, "finished_at": now}


def _update(connection: Connection, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(_UPDATE, rows)
