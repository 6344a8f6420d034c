"""Stages events for delivery, in the transaction that causes them, and keeps them moving afterwards."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from ledger.access.audit import Actor, audit
from ledger.deliveries.tables import deliveries, webhooks
from ledger.deliveries.webhooks import find_webhook
from ledger.retry.policies import HISTORY_RETENTION_MS
from ledger.store.clock import iso, new_id
from ledger.store.queues import DELIVER, enqueue_now, next_sweep_at
from ledger.store.store import Store
from schemas.documents import dump_json

PENDING, DELIVERED, FAILED = "pending", "delivered", "failed"
# The one delivery of a destination that was made for it alone.
CALLBACK = "task.finished"

_SUBSCRIBERS = (
    select(webhooks.c.id, webhooks.c.application_id, webhooks.c.environment, webhooks.c.events)
    .where(webhooks.c.application_id.in_(bindparam("application_ids", expanding=True)))
    # Keeps a webhook from being deleted under its new deliveries.
    .with_for_update(read=True, key_share=True)
)
_INSERT = insert(deliveries)


class Event(NamedTuple):
    application_id: str
    environment: str
    type: str
    subject_id: str
    # Called only if someone has subscribed.
    data: Callable[[], dict[str, Any]]


def stage_events(store: Store, connection: Connection, events: Sequence[Event]) -> list[str]:
    """The ids of the deliveries, to be enqueued after the commit."""
    if not events:
        return []
    subscribers = connection.execute(_SUBSCRIBERS, {"application_ids": list({each.application_id for each in events})})
    rows = [
        _delivery(store, webhook.id, event.type, event.subject_id, _envelope(store, event.type, event.data()))
        for webhook in subscribers.all()
        for event in events
        if (event.application_id, event.environment) == (webhook.application_id, webhook.environment)
        and event.type in webhook.events.splitlines()
    ]
    if rows:
        connection.execute(_INSERT, rows)
    return [row["id"] for row in rows]


def stage_delivery(
    store: Store, connection: Connection, webhook_id: str, event: str, subject_id: str, body: Any
) -> str:
    row = _delivery(store, webhook_id, event, subject_id, body)
    connection.execute(_INSERT, row)
    return str(row["id"])


def stage_test(store: Store, connection: Connection, webhook_id: str) -> str:
    """A test goes the way of every delivery, so that the two cannot disagree."""
    return stage_delivery(
        store, connection, webhook_id, "webhook.test", webhook_id, _envelope(store, "webhook.test", {})
    )


def send_test(store: Store, actor: Actor, webhook_id: str) -> str:
    find_webhook(store, actor, webhook_id)
    with store.database.transaction() as connection:
        delivery_id = stage_test(store, connection, webhook_id)
    enqueue_now(store, DELIVER, [delivery_id])
    return delivery_id


def retry_failed(store: Store, actor: Actor, webhook_id: str) -> int:
    """Give each failed delivery a new round of attempts, from the next sweep on."""
    failed = (deliveries.c.webhook_id == find_webhook(store, actor, webhook_id).id, deliveries.c.state == FAILED)
    now = store.now()
    again = {"state": PENDING, "earlier_attempts": deliveries.c.attempts, "not_before": now, "recover_at": now}
    with store.database.transaction() as connection:
        count = connection.execute(update(deliveries).where(*failed).values(**again, finished_at=None)).rowcount
        audit(store, connection, actor, "webhook.retried", webhook_id=webhook_id, deliveries=count)
    return count


def dispatch_deliveries(store: Store, limit: int) -> int:
    with store.database.transaction() as connection:
        now = store.now()
        due = select(deliveries.c.id).where(deliveries.c.recover_at <= now).order_by(deliveries.c.recover_at)
        ids = connection.execute(due.limit(limit).with_for_update(skip_locked=True)).scalars().all()
        connection.execute(
            update(deliveries).where(deliveries.c.id.in_(ids)).values(recover_at=next_sweep_at(store, now))
        )
    enqueue_now(store, DELIVER, ids)
    return len(ids)


def forget_deliveries(store: Store, limit: int) -> int:
    with store.database.transaction() as connection:
        old = select(deliveries.c.id, deliveries.c.webhook_id, deliveries.c.event)
        old = old.where(deliveries.c.finished_at <= store.now() - HISTORY_RETENTION_MS)
        rows = connection.execute(old.limit(limit).with_for_update(skip_locked=True)).all()
        connection.execute(delete(deliveries).where(deliveries.c.id.in_([row.id for row in rows])))
        connection.execute(
            delete(webhooks).where(webhooks.c.id.in_([row.webhook_id for row in rows if row.event == CALLBACK]))
        )
    return len(rows)


def _envelope(store: Store, event: str, data: dict[str, Any]) -> dict[str, Any]:
    return {"type": event, "timestamp": iso(store.now()), "data": data}


def _delivery(store: Store, webhook_id: str, event: str, subject_id: str, body: Any) -> dict[str, Any]:
    delivery_id, now = new_id(), store.now()
    return {
        "id": delivery_id,
        "webhook_id": webhook_id,
        "event": event,
        "subject_id": subject_id,
        "state": PENDING,
        "attempts": 0,
        "earlier_attempts": 0,
        "created_at": now,
        "not_before": 0,
        "recover_at": next_sweep_at(store, now),
        "sealed_body": store.sealer.seal(dump_json(body), f"delivery/{delivery_id}"),
    }
