"""Pausing a provider, by hand and after a run of unknowns."""

from itertools import count

import pytest

from ledger.calls.attempts import start_attempt
from ledger.calls.lookup import read_call
from ledger.store.clock import MINUTE, iso
from tests.fakes import provider as fake
from tests.harness.callers import ASYNC, at_once
from tests.harness.servers import eventually
from workers.calls import perform

PAUSED = (503, "provider_paused", "same_key")


@pytest.fixture
def send(app):
    keys = count()
    return lambda name="resend", **options: app.send(name, key=str(next(keys)), **options)


def trip(provider, send):
    provider.script(*[fake.server_error] * 5)
    assert [send().status for _ in range(5)] == [502] * 5


def test_a_pause_holds_waiting_calls_and_refuses_new_ones_at_no_charge(rig, app, cli, provider, send):
    done = app.send()
    rig.stop_worker()
    held = send(headers=ASYNC)

    cli(f"providers pause {app.name} resend")
    rig.advance(60 * MINUTE)
    perform(rig.store, held.id)
    rig.redis.client.flushall()

    assert (send().error, app.state(held.id), app.used, provider.count) == (PAUSED, "admitted", 2, 1)
    assert (app.send().body, app.with_key("staging").send(key="captured").status) == (done.body, 200)
    assert {each["provider"] for each in cli(f"providers list {app.name}") if each["paused_by"]} == {"resend"}
    rig.start_worker()
    cli(f"providers resume {app.name} resend")
    app.await_state(held.id, "succeeded")
    assert send().status == 200


def test_five_unknowns_in_a_row_pause_only_that_applications_provider(rig, app, provider, send):
    provider.script(*[fake.server_error] * 4, fake.refuse, *[fake.server_error] * 4, fake.accept)
    assert [send().status for _ in range(10)] == [502] * 4 + [422] + [502] * 4 + [200]

    trip(provider, send)

    assert (send().error, app.used) == (PAUSED, 15)
    assert (send("postmark").status, rig.new_app(provider.url).send().status) == (200, 200)


def test_one_call_an_interval_gets_through_and_a_success_resumes(rig, app, provider, send):
    trip(provider, send)
    provider.script(fake.server_error)

    rig.advance(MINUTE)
    assert sorted(at_once(10, lambda _: send().status)) == [502] + [503] * 9
    rig.advance(MINUTE)

    assert [send().status for _ in range(3)] == [200] * 3


def test_a_held_call_serves_as_the_probe_when_nobody_is_calling(rig, app, provider, send):
    rig.stop_worker()
    accepted = [send(headers=ASYNC).id for _ in range(8)]
    provider.script(*[fake.server_error] * 5)
    for call_id in accepted:
        perform(rig.store, call_id)
    assert provider.count == 5
    rig.start_worker()

    def all_sent():
        rig.advance(MINUTE)
        rig.sweep()
        return all(app.state(call_id) == "succeeded" for call_id in accepted[5:])

    assert (eventually(all_sent), provider.count) == (True, 8)


def test_a_success_does_not_undo_an_operators_pause(app, cli, provider, release, send):
    provider.script(fake.hold(release))
    running = send(headers=ASYNC)
    provider.wait_for(1)

    cli(f"providers pause {app.name} resend")
    release.set()
    app.await_state(running.id, "succeeded")

    assert send().error == PAUSED
    assert "no credentials for resnd" in cli.run(f"providers pause {app.name} resnd").stderr


@pytest.mark.parametrize("resumed_by", ["operator", "probe"])
def test_held_calls_are_released_at_a_rate_and_the_urgent_first(rig, app, cli, provider, send, resumed_by):
    rig.stop_worker()
    lost, held = [send(headers=ASYNC).id for _ in range(5)], [send(headers=ASYNC).id for _ in range(4)]
    held.insert(0, send(headers=ASYNC | {"Send-Before": iso(rig.store.now() + 60 * MINUTE)}).id)
    probe = send(headers=ASYNC).id
    provider.script(*[fake.server_error] * 5)
    for call_id in lost:
        perform(rig.store, call_id)
    rig.advance(MINUTE)

    cli(f"providers resume {app.name} resend") if resumed_by == "operator" else perform(rig.store, probe)

    times = [read_call(rig.store, call_id).start_after for call_id in held]
    assert [at - times[0] for at in times] == [0, 500, 1000, 1500, 2000]
    rig.start_worker()
    eventually(lambda: set(map(app.state, held)) == {"succeeded"})
    assert all(read_call(rig.store, call_id).settled_at >= at for call_id, at in zip(held, times, strict=True))


def test_reads_neither_trip_a_pause_nor_take_its_probe(rig, app, provider):
    app.set_provider("stripe", provider.url, credentials={"api_key": "sk_test_dummy"})
    payer = app.with_key(allow=["relay:stripe"])
    provider.script(*[fake.answer(500)] * 10)
    provider.default = fake.answer(200, b"{}")

    def statuses(*methods):
        return [payer.request(method, "/relay/stripe/v1/refunds").status for method in methods]

    assert statuses(*["GET"] * 5, *["POST"] * 6, "GET") == [500] * 10 + [503, 200]
    rig.advance(MINUTE)
    assert statuses("GET", "POST", "POST") == [200] * 3


def test_the_aws_relay_does_not_pause_aws_sms(app, cli, provider, send):
    relay = app.with_key(allow=["relay:aws:sqs:ListQueues"])
    provider.script(*[fake.answer(503)] * 5)

    answers = [relay.request("POST", "/relay/aws/sqs/ListQueues", {}) for _ in range(6)]

    assert (answers[-1].error, send("aws").status) == (PAUSED, 200)
    assert f"providers resume {app.name} relay:aws" in cli.run("operations list").stderr


def test_a_dead_worker_does_not_pause_a_healthy_provider(rig, app, send):
    rig.stop_worker()
    for _ in range(6):
        start_attempt(rig.store, send(headers=ASYNC).id)
    rig.advance(MINUTE)
    rig.sweep()

    assert send(headers=ASYNC).status == 202
