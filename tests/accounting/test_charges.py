"""What each situation costs: one test per row of the accounting table in docs/retries.md."""

import pytest

from ledger.store.clock import DAY
from tests.fakes import provider as fake
from tests.harness.callers import ASYNC

pytestmark = pytest.mark.parametrize("name", ["resend", "twilio"])


def test_a_first_send_or_capture_costs_one(app, name):
    app.send(name), app.with_key("staging").send(name, key="captured")

    assert app.used == 2


def test_a_retained_duplicate_and_a_conflict_are_free(app, name):
    app.send(name)

    assert (app.send(name).replayed, app.send(name, text="Other").status, app.used) == (True, 409, 1)


def test_a_duplicate_of_a_running_or_unknown_send_is_free(app, provider, release, name):
    provider.script(fake.hold(release, then=fake.reset))
    first = app.send(name, headers=ASYNC)
    running = app.send(name)
    release.set()
    app.await_state(first.id, "unknown")

    assert (running.json["state"], app.send(name).json["state"], app.used) == ("in_progress", "unknown", 1)


def test_a_key_used_again_after_expiry_costs_one_more(rig, app, name):
    app.send(name)
    month = app.get("/usage").json["month"]
    rig.advance(DAY)

    assert app.send(name).replayed is False
    assert app.used == (2 if app.get("/usage").json["month"] == month else 1)


@pytest.mark.parametrize(("limit", "status"), [("concurrency", 429), ("allowance", 402)])
def test_a_refusal_before_acceptance_is_free_and_releases_the_claim(rig, provider, release, name, limit, status):
    app = rig.new_app(provider.url, **{limit: 1})
    provider.script(fake.hold(release))
    app.send(name, key="first", headers=ASYNC)

    assert (app.send(name).status, app.used, rig.redis.client.keys("onceward:claim:*")) == (status, 1, [])


@pytest.mark.parametrize("behaviour", [fake.refuse, fake.drip, fake.server_error])
def test_a_refusal_timeout_or_doubt_after_acceptance_stays_charged(rig, app, provider, name, behaviour):
    rig.configure(provider_timeout_seconds=0.4)
    provider.script(behaviour)

    assert (app.send(name).status >= 400, app.used) == (True, 1)


def test_failed_authentication_and_validation_are_free(app, name):
    unknown_key = app.send(name, headers={"Authorization": "Bearer ow_unknown"})

    assert (unknown_key.status, app.send(name, body={}).status, app.used) == (401, 400, 0)


def test_each_relay_call_costs_one_though_its_native_key_repeats(app, provider, name):
    app.set_provider("stripe", provider.url, credentials={"api_key": "sk_test_dummy"})
    provider.default = fake.answer(200, b"{}")
    payer = app.with_key(allow=["relay:stripe"])

    assert [payer.request("POST", "/relay/stripe/v1/refunds", b"", key=name).status for _ in range(2)] == [200, 200]
    assert (provider.count, app.used) == (2, 2)
