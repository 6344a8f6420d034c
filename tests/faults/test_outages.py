"""Redis and SQL failing under real processes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fakes import provider as fake
from tests.harness.callers import ASYNC
from tests.harness.deployment import Deployment
from tests.harness.servers import PostgresServer, RedisServer, eventually

UNAVAILABLE = (503, "temporarily_unavailable", "same_key")


def test_flushing_redis_all_the_time_loses_nothing_and_repeats_nothing(deployment, provider):
    app, done = deployment.start_all().new_app(provider.url), threading.Event()

    def flush():
        while not done.wait(0.003):
            deployment.redis.client.flushall()

    with ThreadPoolExecutor(25) as pool:
        pool.submit(flush)
        try:
            first = list(pool.map(lambda n: app.send(key=str(n // 2), text=str(n // 2), headers=ASYNC), range(200)))
        finally:
            done.set()
    for answer in first:
        app.await_state(answer.id, "succeeded")

    assert len({request.body for request in provider.requests}) == provider.count == app.used == 100


def test_recovery_alone_delivers_a_call_whose_job_was_flushed(deployment, provider):
    deployment.start_web(), deployment.start("scheduler")
    app = deployment.new_app(provider.url)
    accepted = app.send(headers=ASYNC)

    deployment.redis.client.flushall()
    deployment.start("worker"), deployment.start("worker")
    app.await_state(accepted.id, "succeeded")

    assert provider.count == 1


def test_a_waiting_caller_does_not_need_the_sweep_after_a_flush(rig, app, provider):
    rig.stop_worker()

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(app.send)
        eventually(rig.queued)
        rig.redis.client.flushall()
        rig.start_worker()

    assert (sending.result().status, provider.count) == (200, 1)


def test_without_redis_replays_work_and_new_sends_are_refused(deployment, provider, release):
    app = deployment.start_all().new_app(provider.url)
    first = app.send(key="done")
    provider.script(fake.hold(release))

    with ThreadPoolExecutor() as pool:
        running = pool.submit(app.send, key="running")
        provider.wait_for(2)
        deployment.redis.refuse_writes()
        read_only = app.send(key="new").error
        deployment.redis.stop()
        release.set()

    assert running.result().status == 200
    assert read_only == app.send(key="new").error == app.send(key=None).error == UNAVAILABLE
    assert (app.send(key="done").body, app.used, provider.count) == (first.body, 2, 2)
    deployment.redis.start()
    assert (app.send(key="new").status, provider.count) == (200, 3)


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_locked_database_refuses_new_sends_and_still_replays(rig, app, provider):
    app.send(key="done")

    with rig.store.database.transaction():
        assert (app.send(key="new").error, app.send(key="done").replayed) == (UNAVAILABLE, True)

    assert (app.send(key="new").status, provider.count) == (200, 2)


@pytest.mark.usefixtures("postgres")
def test_an_outcome_outlasts_a_database_outage(tmp_path, provider, release):
    with (
        PostgresServer() as server,
        RedisServer() as redis,
        Deployment(server.url("postgres"), redis, tmp_path) as gateway,
    ):
        app = gateway.start_all().new_app(provider.url)
        provider.script(fake.hold(release))
        with ThreadPoolExecutor() as pool:
            running = pool.submit(app.send)
            provider.wait_for(1)
            server.stop()
            release.set()
            assert (app.send(key="new").error, gateway.request("GET", "/readyz").status) == (UNAVAILABLE, 503)
            eventually(lambda: "outcome_not_recorded_yet" in gateway.log)
            server.start()
        assert (running.result().status, provider.count) == (200, 1)

        with gateway.store.database.transaction() as connection:
            connection.exec_driver_sql("ALTER DATABASE postgres SET default_transaction_read_only = on")
        server.stop()
        server.start()

        assert (app.send(key="new").error, app.send().replayed, provider.count) == (UNAVAILABLE, True, 1)
