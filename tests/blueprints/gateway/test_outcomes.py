"""Each row of the outcome tables, for each provider."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from ledger.store.clock import DAY, MINUTE, SECOND, iso
from schemas.limits import MIB
from tests.fakes import provider as fake
from tests.fakes.samples import CREDENTIALS, EMAIL, PROVIDERS, SMS
from tests.harness.callers import ASYNC
from tests.harness.servers import eventually, free_port


def indeterminate(name):
    return "mail_send_indeterminate" if name in EMAIL else "sms_send_indeterminate"


@pytest.mark.parametrize("name", PROVIDERS)
def test_an_accepted_send_is_replayed_and_charged_once(app, provider, name):
    first, again = app.send(name), app.send(name)

    message_id = provider.requests[0].message_id
    assert first.status == (201 if name == "twilio" else 200)
    if name in EMAIL:
        assert first.json == {"operation_id": first.id, "provider": name, "status": "sent", "message_id": message_id}
    assert message_id.encode() in first.body
    assert (again.status, again.body, again.id) == (first.status, first.body, first.id)
    assert (first.replayed, again.replayed) == (False, True)
    assert again.headers["Content-Type"] == first.headers["Content-Type"]
    assert again.headers["Idempotency-Expires-At"] == first.headers["Idempotency-Expires-At"]
    assert "Onceward-Captured" not in first.headers
    assert (provider.count, app.used, app.operation(first.id)["message_id"]) == (1, 1, message_id)
    assert app.history(first.id) == ["admitted", "started", "succeeded"]


@pytest.mark.parametrize("name", PROVIDERS)
@pytest.mark.parametrize("environment", ["staging", "development"])
def test_outside_production_a_send_is_captured(app, provider, name, environment):
    app.set_provider(name, provider.url, environment)
    tester = app.with_key(environment)

    first, again = tester.send(name, text="Grüße"), tester.send(name, text="Grüße")

    assert first.status == again.status == (201 if name == "twilio" else 200)
    assert (again.body, again.replayed) == (first.body, True)
    assert first.headers["Onceward-Captured"] == again.headers["Onceward-Captured"] == "true"
    assert name in SMS or first.json["status"] == "captured"
    capture = tester.get(f"/captures/{first.id}")
    assert "Grüße".encode() in capture.body
    assert capture.json["message_id"].encode() in first.body
    assert (provider.count, app.used) == (0, 1)


@pytest.mark.parametrize("name", EMAIL)
@pytest.mark.parametrize(
    ("behaviour", "status"), [(fake.refuse, 422), (fake.rate_limit, 429), (fake.bad_credentials, 502)]
)
def test_a_refused_email_replays_as_409(app, provider, name, behaviour, status):
    provider.script(behaviour)

    first, again = app.send(name), app.send(name)

    assert first.error == (status, "mail_send_failed", "new_key")
    assert first.headers.get("Retry-After") == ("7" if status == 429 else None)
    assert (again.status, again.body, again.replayed) == (409, first.body, True)
    assert "Retry-After" not in again.headers
    assert (provider.count, app.used, app.state(first.id)) == (1, 1, "failed")


@pytest.mark.parametrize("name", SMS)
@pytest.mark.parametrize("behaviour", [fake.refuse, fake.rate_limit, fake.bad_credentials])
def test_a_refused_sms_replays_the_providers_answer(app, provider, name, behaviour):
    provider.script(behaviour)

    first, again = app.send(name), app.send(name)

    assert 400 <= first.status < 500
    assert "retry" not in first.json
    assert (again.status, again.body, again.replayed) == (first.status, first.body, True)
    assert again.headers.get("Retry-After") == ("7" if behaviour is fake.rate_limit else None)
    assert (provider.count, app.used, app.state(first.id)) == (1, 1, "failed")


@pytest.mark.parametrize("name", PROVIDERS)
@pytest.mark.parametrize(
    "behaviour",
    [fake.server_error, fake.reset, fake.lose_reply, fake.drip, fake.answer(200, b"<html>"), fake.answer(408)],
    ids=["500", "reset", "closed", "drip", "unreadable", "408"],
)
def test_an_unproven_outcome_is_unknown_and_never_sent_again(rig, app, provider, name, behaviour):
    if behaviour is fake.drip:
        rig.configure(provider_timeout_seconds=0.4)
    provider.script(behaviour)

    first = app.send(name)
    # The provider has no record for a search to find.
    provider.requests[0].message_id = None
    rig.advance(400 * DAY)
    rig.sweep()
    again = app.send(name)

    assert first.error == (502, indeterminate(name), "reconcile")
    assert again.error == (409, indeterminate(name), "reconcile")
    assert (first.json["state"], again.json["state"], again.json["operation_id"]) == ("unknown", "unknown", first.id)
    assert "Idempotency-Expires-At" not in again.headers
    assert provider.count == 1


def test_a_redirect_is_not_followed(app, provider):
    with fake.FakeProvider() as elsewhere:
        provider.script(fake.answer(307, headers={"Location": f"{elsewhere.url}/emails"}))
        assert (app.send().json["state"], elsewhere.count) == ("unknown", 0)


@pytest.mark.parametrize("name", ["resend", "twilio"])
def test_a_send_that_outlasts_the_wait_is_in_progress(rig, app, provider, release, name):
    rig.configure(wait_seconds=0.2)
    provider.default = fake.hold(release)

    first, again, keyless = app.send(name), app.send(name), app.send(name, key=None)
    release.set()
    app.await_state(first.id, "succeeded")

    assert first.error == (504, indeterminate(name), "same_key")
    assert again.error == (409, indeterminate(name), "same_key")
    assert keyless.error == (504, indeterminate(name), "reconcile")
    assert {each.json["state"] for each in (first, again, keyless)} == {"in_progress"}
    assert first.headers["Retry-After"] == again.headers["Retry-After"] == "1"
    assert app.send(name).status in (200, 201)


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_send_that_never_connected_may_try_again_at_no_charge(app, provider, name):
    app.set_provider(name, f"http://127.0.0.1:{free_port()}")
    first = app.send(name)
    changed = app.send(name, text="Other")
    app.set_provider(name, provider.url)
    second = app.send(name)

    assert first.error == (503, "provider_unreachable", "same_key")
    assert changed.status == 409
    assert (second.status < 300, second.id, second.replayed) == (True, first.id, False)
    assert (provider.count, app.used, app.operation(first.id)["attempts"]) == (1, 1, 2)


@pytest.mark.parametrize("behaviour", [fake.accept, fake.refuse, fake.server_error, "running"])
def test_a_changed_request_conflicts_in_every_state_even_after_a_flush(rig, app, provider, release, behaviour):
    provider.script(fake.hold(release) if behaviour == "running" else behaviour)
    first = app.send(headers=ASYNC if behaviour == "running" else {})
    provider.wait_for(1)

    for _ in ("warm", "flushed"):
        assert app.send(text="Other").error == (409, "idempotency_key_payload_conflict", "reconcile")
        same = app.send()
        assert (same.id, same.replayed) == (first.id, True)
        rig.redis.client.flushall()
    assert (provider.count, app.used) == (1, 1)


def test_an_email_key_spans_environments_and_an_sms_key_does_not(app):
    staging = app.with_key("staging")
    app.send("resend"), app.send("twilio")

    conflict = staging.send("resend")

    assert conflict.error == (409, "idempotency_key_payload_conflict", "reconcile")
    assert "operation_id" not in conflict.json
    assert staging.send("twilio").replayed is False
    assert app.send("postmark").replayed is False


def test_keyless_sends_are_separate_operations(app, provider):
    first, second = app.send(key=None), app.send(key=None)

    assert first.id != second.id
    assert "Idempotency-Replayed" not in first.headers
    assert (provider.count, app.used) == (2, 2)


def test_an_application_can_require_a_key(rig, provider):
    app = rig.new_app(provider.url, requires_key=True)

    assert app.send(key=None).error == (400, "idempotency_key_required", "fix_request")
    assert (app.send().status, app.used) == (200, 1)


def test_credentials_never_fall_back_across_environments(rig, provider):
    app = rig.new_app()
    app.set_provider("resend", provider.url, "staging")

    assert app.send().error == (400, "provider_not_configured", "fix_request")
    assert (provider.count, app.used) == (0, 0)


@pytest.mark.parametrize(
    ("options", "behaviour", "kept_ms"),
    [
        ({}, fake.accept, DAY),
        ({}, fake.refuse, 15 * MINUTE),
        ({"retention_seconds": 900}, fake.accept, 15 * MINUTE),
        ({"retention_seconds": 60}, fake.refuse, MINUTE),
        ({"retention_seconds": 30 * 86400}, fake.refuse, 15 * MINUTE),
    ],
)
@pytest.mark.parametrize("swept", [False, True])
def test_a_result_is_replayed_until_it_expires(rig, provider, options, behaviour, kept_ms, swept):
    app = rig.new_app(provider.url, **options)
    provider.script(behaviour)
    first = app.send()
    settled_at = datetime.fromisoformat(app.operation(first.id)["settled_at"]).timestamp()
    assert first.headers["Idempotency-Expires-At"] == iso(round(settled_at * SECOND) + kept_ms)

    rig.advance(kept_ms - 10 * SECOND)
    rig.sweep()
    assert app.send().replayed
    rig.advance(10 * SECOND)
    if swept:
        rig.sweep()
    after = app.send(text="Any request may use the key now")

    assert (after.status, after.replayed, provider.count) == (200, False, 2)
    assert after.id != first.id
    assert app.operation(first.id)["key_held"] is False


def test_respond_async_answers_once_the_call_is_accepted(app, provider, release):
    provider.script(fake.hold(release))

    accepted = app.send(headers={"Prefer": "Respond-Async, handling=lenient"})
    release.set()
    eventually(lambda: app.get(accepted.headers["Location"]).json["state"] == "succeeded")

    assert (accepted.status, accepted.json) == (202, {"operation_id": accepted.id, "state": "admitted"})
    assert app.send(headers=ASYNC).json["status"] == "sent"


def test_prefer_wait_lets_a_duplicate_wait_for_the_first(app, provider, release):
    provider.script(fake.hold(release))
    first = app.send(headers=ASYNC)

    impatient = app.send(headers={"Prefer": "wait=0.1"})
    with ThreadPoolExecutor() as pool:
        patient = pool.submit(app.send, headers={"Prefer": "wait=20"})
        with pytest.raises(TimeoutError):
            patient.result(0.3)
        release.set()

    assert impatient.json["state"] == "in_progress"
    assert (patient.result().status, patient.result().id, patient.result().replayed) == (200, first.id, True)


def test_send_before_forbids_a_later_start(rig, app, provider):
    rig.stop_worker()
    deadline = {"Send-Before": iso(rig.store.now() + 30 * SECOND)}
    accepted = app.send(headers=ASYNC | deadline)

    rig.advance(30 * SECOND)
    rig.start_worker()
    app.await_state(accepted.id, "unsent")

    assert app.send(headers=deadline).error == (400, "send_before_passed", "fix_request")
    assert provider.count == 0
    assert (app.send().status, app.send(headers=deadline).replayed, app.used) == (200, True, 1)


def test_a_waiting_caller_hears_that_its_deadline_passed(rig, app):
    rig.stop_worker()

    answer = app.send(headers={"Send-Before": iso(rig.store.now() + 700)})

    assert (answer.error, answer.json["state"]) == ((503, "provider_unreachable", "same_key"), "unsent")


def test_a_reply_too_large_to_keep_reaches_its_first_caller_only(app, provider):
    frame = b'{"MessageId": "m-1", "Padding": "%s"}'
    body = frame % (b"x" * (MIB + 1 - len(frame % b"")))
    provider.script(fake.answer(200, body, {"Content-Type": "application/json"}))

    first, again = app.send("aws"), app.send("aws")

    assert first.body == body
    assert (again.status, again.json["code"], again.json["state"]) == (200, "body_not_retained", "succeeded")
    assert provider.count == 1


def test_a_reply_that_quotes_our_credential_does_not_pass_it_on(app, provider):
    token = "FwoGZXIvYXdzE/session+token=="
    app.set_provider("aws", provider.url, credentials=CREDENTIALS["aws"] | {"session_token": token})
    error = f'{{"__type": "InvalidSignatureException", "message": "x-amz-security-token:{token}"}}'
    provider.script(fake.answer(400, error.encode()))

    assert app.send("aws").json["message"] == "x-amz-security-token:[redacted]"
