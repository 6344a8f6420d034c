"""The schedule, and what a worker does with a queue that it cannot trust."""

import os
import pickle
import subprocess

import pytest
from rq import Callback, Queue, Webhook
from rq.serializers import JSONSerializer

from ledger.store.queues import CALLS_QUEUE, CHORES_QUEUE, TASKS
from tests.harness.callers import ASYNC
from tests.harness.deployment import Deployment
from tests.harness.servers import PostgresServer, RedisServer, eventually
from workers.schedule import CHORES, ChoreScheduler

STOCK_WORKER = (
    "worker",
    "--job-class",
    "workers.jobs.AllowedJob",
    "--serializer",
    "json",
    *{task.queue for task in TASKS},
)
one_backend = pytest.mark.parametrize("backend", ["sqlite"])


def start_stock_worker(deployment):
    return deployment.start(*STOCK_WORKER, "--url", deployment.redis.url, program="rq")


def await_sweep(deployment):
    def last_sweep():
        with deployment.store.database.transaction() as connection:
            return connection.exec_driver_sql(
                "SELECT max(finished_at) FROM chore_runs WHERE name = 'recovery'"
            ).scalar()

    since = deployment.store.now()
    eventually(lambda: (last_sweep() or 0) > since)


@one_backend
def test_the_schedule_survives_flushes_restarts_and_a_second_scheduler(deployment):
    client = deployment.redis.client
    deployment.start_worker()
    for _ in range(3):
        scheduler = deployment.start("scheduler")
        await_sweep(deployment)
        deployment.kill(scheduler)
    schedulers = [deployment.start("scheduler"), deployment.start("scheduler")]

    client.flushall()
    await_sweep(deployment)
    deployment.redis.stop()
    eventually(lambda: "redis_unavailable" in deployment.log)
    deployment.redis.start()
    await_sweep(deployment)

    assert eventually(lambda: client.zcard(ChoreScheduler.scheduled_jobs_key) >= len(CHORES))
    assert client.zcard(ChoreScheduler.scheduled_jobs_key) <= len(CHORES)
    for scheduler in schedulers:
        scheduler.terminate()
    assert [scheduler.wait(10) for scheduler in schedulers] == [0, 0]


@one_backend
def test_chores_do_not_pile_up_while_no_worker_runs(rig):
    rig.stop_worker()
    scheduler = ChoreScheduler(rig.store.redis, 60)
    scheduler.tick()

    for _ in range(5):
        rig.redis.client.zadd(scheduler.scheduled_jobs_key, dict.fromkeys(CHORES, 1))
        scheduler.tick()

    assert rig.queued() == len(CHORES)
    rig.redis.client.delete(f"rq:queue:{CHORES_QUEUE}")
    scheduler.tick()
    assert rig.queued() == 0


@one_backend
def test_the_scheduler_recovers_from_junk_in_its_keys(rig):
    rig.stop_worker()
    scheduler = ChoreScheduler(rig.store.redis, 60)
    scheduler.tick()
    rig.redis.client.delete(f"rq:queue:{CHORES_QUEUE}")
    rig.redis.client.hset("rq:job:onceward-recovery", "timeout", "zz")
    rig.redis.client.zadd(scheduler.scheduled_jobs_key, dict.fromkeys(CHORES, 1))

    scheduler.tick(), scheduler.tick()

    assert rig.queued() == len(CHORES)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@one_backend
@pytest.mark.parametrize("start_worker", [Deployment.start_worker, start_stock_worker])
def test_a_worker_runs_nothing_but_our_jobs(deployment, provider, tmp_path, start_worker):
    deployment.start_web()
    app, client, evidence = deployment.new_app(provider.url), deployment.redis.client, str(tmp_path / "ran")
    json_queue = Queue(CALLS_QUEUE, client, serializer=JSONSerializer)
    json_queue.enqueue("os.mkdir", evidence)
    json_queue.enqueue("workers.jobs.perform_call", {"not": "an id"})
    pickled = json_queue.enqueue("workers.jobs.recover")
    client.hset(pickled.key, mapping={"data": pickle.dumps(Touch(evidence)), "meta": pickle.dumps(Touch(evidence))})
    json_queue.enqueue(
        "workers.jobs.recover", on_success=Callback("os._exit"), webhooks=[Webhook(f"{provider.url}/hook", "finished")]
    )

    start_worker(deployment)
    app.await_state(app.send(headers=ASYNC).id, "succeeded")

    assert (os.path.exists(evidence), [request.path for request in provider.requests]) == (False, ["/emails"])
    assert "_exit" not in deployment.log


@pytest.mark.usefixtures("postgres")
def test_a_stock_forking_worker_runs_our_jobs_over_tls(tmp_path, provider):
    with PostgresServer() as server, RedisServer() as redis:
        data = server.folder / "data"
        certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout server.key -out server.crt"
        subprocess.run(certify.split(), cwd=data, user=data.stat().st_uid, check=True, capture_output=True)
        (data / "postgresql.auto.conf").write_text("ssl = on\n")
        server.stop()
        server.start()
        with Deployment(server.url("postgres") + "?sslmode=require", redis, tmp_path) as deployment:
            deployment.start_web()
            app = deployment.new_app(provider.url)
            start_stock_worker(deployment)

            assert [app.send(key=str(n)).status for n in range(20)] == [200] * 20
            deployment.start("scheduler")
            await_sweep(deployment)
            await_sweep(deployment)
            assert (provider.count, "Error" in deployment.log) == (20, False)
