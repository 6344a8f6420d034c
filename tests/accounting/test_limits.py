from collections import Counter
from datetime import UTC, datetime

from ledger.access.applications import change_application
from ledger.store.clock import SECOND
from tests.fakes import provider as fake
from tests.harness.callers import ASYNC, at_once
from tests.harness.servers import free_port


def test_a_spent_allowance_refuses_new_sends_and_holds_no_key(rig, provider):
    app = rig.new_app(provider.url, allowance=2)
    app.send(key="first"), app.with_key("development").send(key="captured")

    refused = app.send(key="third")

    assert refused.error == (402, "monthly_allowance_exhausted", "same_key")
    assert app.with_key("staging").send(key="third").status == 402
    assert app.send(key="first").replayed
    assert app.get("/usage").json == {"month": f"{datetime.now(UTC):%Y-%m}", "used": 2, "allowance": 2}
    change_application(rig.store, app.actor, app.name, allowance=None)
    assert (app.send(key="third", text="Any request").status, provider.count) == (200, 2)


def test_the_allowance_starts_again_when_retry_after_says(rig, provider):
    app = rig.new_app(provider.url, allowance=1)
    app.send(key="first")
    wait = int(app.send().headers["Retry-After"])

    rig.advance((wait - 10) * SECOND)
    assert app.send().status == 402
    rig.advance(10 * SECOND)

    assert (app.send().status, app.used) == (200, 1)


def test_duplicates_of_the_last_operation_replay_rather_than_being_refused(rig, provider):
    app = rig.new_app(provider.url, allowance=1, concurrency=1)

    answers = at_once(20, lambda _: app.send(headers={"Prefer": "wait=20"}))

    assert Counter(answer.status for answer in answers) == {200: 20}


def test_concurrency_is_checked_first_per_provider_and_costs_nothing(rig, provider, release):
    app = rig.new_app(provider.url, concurrency=1, allowance=3)
    provider.script(fake.hold(release))
    running = app.send(key="running", headers=ASYNC)
    provider.wait_for(1)

    assert app.send().error == (429, "provider_concurrency_exceeded", "same_key")
    assert (app.send("postmark").status, app.with_key("staging").send(key="captured").status) == (200, 200)
    assert (app.send().status, app.used) == (429, 3)
    release.set()
    app.await_state(running.id, "succeeded")
    assert app.send().status == 402


def test_an_unknown_call_gives_its_slot_back_and_keeps_its_charge(rig, provider):
    app = rig.new_app(provider.url, concurrency=1)
    provider.script(fake.reset)

    assert (app.send(key="a").status, app.send(key="b").status, app.used) == (502, 200, 2)


def test_an_unsent_call_needs_a_slot_again_but_no_allowance(rig, provider, release):
    app = rig.new_app(f"http://127.0.0.1:{free_port()}", concurrency=1, allowance=2)
    app.send()
    app.set_provider("resend", provider.url)
    provider.script(fake.hold(release))
    running = app.send(key="running", headers=ASYNC)

    assert app.send().status == 429
    release.set()
    app.await_state(running.id, "succeeded")
    assert (app.send().status, app.used) == (200, 2)


def test_both_limits_are_exact_across_processes(deployment, provider):
    deployment.start_web(), deployment.start_web()
    metered, narrow = deployment.new_app(provider.url, allowance=37), deployment.new_app(provider.url, concurrency=11)

    def send(n):
        return (metered, narrow)[n % 2].send(key=str(n), headers=ASYNC, url=deployment.urls[n // 2 % 2]).status

    statuses = at_once(160, send)

    assert (Counter(statuses[0::2]), metered.used) == ({202: 37, 402: 43}, 37)
    assert (Counter(statuses[1::2]), narrow.used) == ({202: 11, 429: 69}, 11)
