"""Puts jobs on RQ by name. A job is JSON and holds an id; the row that it names is the truth."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from redis import Redis
from redis.client import Pipeline
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer

from ledger.store.store import Store


class Task(NamedTuple):
    function: str
    queue: str


CALLS_QUEUE = "onceward.calls"
CHORES_QUEUE = "onceward.chores"

PERFORM_CALL = Task("workers.jobs.perform_call", CALLS_QUEUE)
RECOVER = Task("workers.jobs.recover", CHORES_QUEUE)
CLEAN_UP = Task("workers.jobs.clean_up", CHORES_QUEUE)
TASKS = (PERFORM_CALL, RECOVER, CLEAN_UP)


class JsonJob(Job):
    """Never pickles, whatever serializer it is offered. rq-scheduler offers none."""

    def __init__(self, id: str | None = None, connection: Redis | None = None, serializer: Any = None) -> None:
        super().__init__(id, connection=connection, serializer=JSONSerializer)


def enqueue(store: Store, pipeline: Pipeline, task: Task, row_ids: Iterable[str]) -> None:
    jobs = [
        # RQ's own time limit would cut a job off while it waits to record an outcome.
        Queue.prepare_data(task.function, (row_id,), job_id=row_id, description=row_id, timeout=-1, result_ttl=0)
        for row_id in row_ids
    ]
    if jobs:
        store.part(_queues)[task.queue].enqueue_many(jobs, pipeline)


def is_enqueued(store: Store, row_id: str) -> bool:
    return bool(store.redis.exists(JsonJob.key_for(row_id)))


def _queues(store: Store) -> dict[str, Queue]:
    return {task.queue: Queue(task.queue, store.redis, job_class=JsonJob, serializer=JSONSerializer) for task in TASKS}
