"""Publishes accepted inputs to their consumers' RQ queues, and again whenever Redis has lost one.

A job holds only the input's id. Publishing twice is harmless, so every doubt is settled by publishing again.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from redis import Redis, RedisError
from rq import Queue
from rq.serializers import JSONSerializer
from sqlalchemy import bindparam, select, text, update

from ledger.access.tables import organizations
from ledger.agents.tables import IS_OPEN, agents, inputs
from ledger.retry.work import Work
from ledger.store.database import AnyRow
from ledger.store.logs import describe, log
from ledger.store.queues import JsonJob, next_sweep_at
from ledger.store.reading import Reader
from ledger.store.store import Store, connect_redis

PENDING, PUBLISHED, CANCELLED = "pending", "published", "cancelled"
DEFAULT_PLACEMENT = "default"
CONSUMER_FUNCTION = "onceward_client.consumer.handle"

_input = inputs.c
_IDS = bindparam("ids", expanding=True, type_=_input.id.type)
_OPEN = (
    select(_input.id, _input.state, _input.blocked_reason, organizations.c.name, agents.c.placement, agents.c.is_active)
    .join_from(inputs, organizations, organizations.c.id == _input.organization_id)
    .outerjoin(agents, agents.c.id == _input.agent_id)
    .where(_input.id.in_(_IDS), _input.recover_at.is_not(None))
    .order_by(_input.id)
)
# Never a cancelled one. Rows that someone else has locked are left to the next sweep.
_UNLOCKED = (
    select(_input.id).where(_input.id.in_(_IDS), _input.recover_at.is_not(None)).with_for_update(skip_locked=True)
)
_MARK = update(inputs).where(_input.id.in_(_UNLOCKED), _input.recover_at.is_not(None))
_ANY_OPEN = select(select(_input.id).where(_input.agent_id == bindparam("agent_id"), text(IS_OPEN)).exists())
_STATE = select(_input.state, _input.blocked_reason).where(_input.id == bindparam("id"))


def queue_name(organization: str, placement: str | None) -> str:
    return f"agents.{organization}.{placement or DEFAULT_PLACEMENT}"


def add_input(
    work: Work, input_id: str, organization_id: str, agent_id: str | None, position: int | None = None
) -> None:
    owners, recover_at = {"organization_id": organization_id, "agent_id": agent_id}, next_sweep_at(work.store, work.now)
    work.append(
        inputs, id=input_id, **owners, position=position, state=PENDING, created_at=work.now, recover_at=recover_at
    )
    # Behind the answer, so that a slow broker delays nobody.
    work.after_commit(partial(work.store.in_background, publish, input_id))


def cancel_inputs(work: Work, agent_id: str | None = None, input_ids: Sequence[str] = ()) -> int:
    """An agent's open inputs, or those named."""
    chosen = _input.id.in_(input_ids) if agent_id is None else _input.agent_id == agent_id
    cancelling = (
        update(inputs).where(chosen, text(IS_OPEN)).values(state=CANCELLED, blocked_reason=None, recover_at=None)
    )
    return work.connection.execute(cancelling).rowcount


def has_open_inputs(reader: Reader, agent_id: str) -> bool:
    return bool((reader.one(_ANY_OPEN, agent_id=agent_id) or [False])[0])


def describe_publication(reader: Reader, input_id: str) -> dict[str, Any]:
    state, blocked_reason = reader.one(_STATE, id=input_id) or (None, None)
    return {"publication_state": "blocked" if blocked_reason else state, "blocked_reason": blocked_reason}


def recover_inputs(store: Store, limit: int) -> int:
    """Moving `recover_at` on is this sweep's claim on them, and lapses by itself."""
    with store.database.transaction() as connection:
        now = store.now()
        due = select(_input.id).where(_input.recover_at <= now).order_by(_input.recover_at).limit(limit)
        ids = connection.execute(due.with_for_update(skip_locked=True)).scalars().all()
        connection.execute(_MARK, {"ids": ids, "recover_at": next_sweep_at(store, now)})
    if ids:
        publish(store, list(ids), only_missing=True)
    return len(ids)


def publish(store: Store, input_ids: list[str], *, only_missing: bool = False) -> None:
    found = store.database.rows(_OPEN, {"ids": input_ids})
    # A task may have no agent.
    ready = [row for row in found if row.is_active is not False]
    outcomes: dict[str, tuple[str, str | None]] = {row.id: (row.state, "agent_inactive") for row in found}
    try:
        broker = store.part(_Broker)
        broker.enqueue(broker.missing(ready) if only_missing else ready)
        outcomes.update((row.id, (PUBLISHED, None)) for row in ready)
    except RedisError as error:
        log.warning("broker_unavailable", **describe(error))
        outcomes.update((row.id, (PENDING, "broker_unavailable")) for row in ready)
    changed: dict[tuple[str, str | None], list[str]] = {}
    for row in found:
        if outcomes[row.id] != (row.state, row.blocked_reason):
            changed.setdefault(outcomes[row.id], []).append(row.id)
    if changed:
        with store.database.transaction() as connection:
            for (state, reason), ids in changed.items():
                connection.execute(_MARK, {"ids": ids, "state": state, "blocked_reason": reason})


class _Broker:
    def __init__(self, store: Store) -> None:
        settings = store.settings
        self._redis: Redis = connect_redis(settings.consumer_redis_url) if settings.consumer_redis_url else store.redis
        self._queues: dict[str, Queue] = {}

    def enqueue(self, rows: Sequence[AnyRow]) -> None:
        jobs: dict[Queue, list[Any]] = {}
        for row in rows:
            job = Queue.prepare_data(
                CONSUMER_FUNCTION, (row.id,), job_id=row.id, description=row.id, timeout=-1, result_ttl=0
            )
            jobs.setdefault(self._queue(row), []).append(job)
        pipeline = self._redis.pipeline()
        for queue, its_jobs in jobs.items():
            queue.enqueue_many(its_jobs, pipeline)
        pipeline.execute()

    def missing(self, rows: Sequence[AnyRow]) -> list[AnyRow]:
        """Those that no consumer will get. A worker that dies just after taking a job leaves it marked as queued."""
        queues = list({self._queue(row) for row in rows})
        pipeline = self._redis.pipeline(transaction=False)
        for row in rows:
            pipeline.hget(JsonJob.key_for(row.id), "status")
        for queue in queues:
            pipeline.llen(queue.key)
        answers = pipeline.execute()
        lengths = dict(zip(queues, answers[len(rows) :], strict=True))
        return [
            row
            for row, status in zip(rows, answers, strict=False)
            if not (status == b"started" or (status == b"queued" and lengths[self._queue(row)]))
        ]

    def _queue(self, row: AnyRow) -> Queue:
        name = queue_name(row.name, row.placement)
        if name not in self._queues:
            self._queues[name] = Queue(name, self._redis, job_class=JsonJob, serializer=JSONSerializer)
        return self._queues[name]
