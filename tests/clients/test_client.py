"""The client's methods, against a running gateway."""

import json
import pickle
import re
import subprocess
import sys
import threading
import traceback
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from onceward_client import (
    Bearer,
    Client,
    Ed25519,
    FixRequestError,
    HmacSha256,
    NewKeyError,
    ReconcileError,
    SameKeyError,
)
from tests.fakes.provider import hold, lose_reply, rate_limit, refuse
from tests.fakes.samples import PROVIDERS, payload
from tests.harness.callers import at_once

KINDS = {"bearer": lambda _, secret: Bearer(secret), "hmac-sha256": HmacSha256, "ed25519": Ed25519}
EMAIL = payload("resend")


@pytest.fixture
def app(live, provider):
    return live.new_app(provider.url, allowance=100)


def connect(app, environment="production", kind="hmac-sha256"):
    issued = app.with_key(environment, kind)
    return Client(app.gateway.url, KINDS[kind](issued.key_id, issued.secret))


@pytest.fixture
def client(app):
    with connect(app) as client:
        yield client


@pytest.fixture
def staging(app):
    with connect(app, "staging") as client:
        yield client


@pytest.mark.parametrize("name", PROVIDERS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_send_is_made_once_and_then_replayed(app, provider, name, kind):
    client = connect(app, kind=kind)
    first, second = (client.send(name, payload(name), key="k") for _ in range(2))
    [received] = provider.requests
    assert (first.replayed, first.captured, first.pending, first.message_id) == (
        False,
        False,
        False,
        received.message_id,
    )
    assert first.expires_at > datetime.now(UTC) + timedelta(hours=23)
    assert vars(second) == vars(first) | {"replayed": True}


def test_sends_with_no_key_are_separate(client, provider):
    results = [client.send("resend", EMAIL, key=None) for _ in range(2)]
    assert [(each.replayed, each.expires_at) for each in results] == [(False, None)] * 2
    assert provider.count == 2


def test_threads_share_a_client(client, provider):
    results = at_once(8, lambda _: client.send("resend", EMAIL, key="k", wait=20))
    assert len({each.operation_id for each in results}) == provider.count == 1


@pytest.mark.parametrize("key", ["été-注文-📦", "voilà", " padded\t", '"quoted"', "a,b%20c?d"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_key_goes_out_as_utf8(app, key, kind):
    client = connect(app, kind=kind)
    sent = client.send("resend", EMAIL, key=key)
    assert app.send(key=key.strip().encode()).id == sent.operation_id
    assert client.operation_by_key("resend", key).operation_id == sent.operation_id


@pytest.mark.parametrize("key", ["", " \t", "a\r\n b", "a\0", "\ud800", "k" * 256])
def test_a_bad_key_sends_nothing(client, provider, key):
    with pytest.raises(FixRequestError, match="invalid_idempotency_key"):
        client.send("resend", EMAIL, key=key)
    assert provider.count == 0


def test_bytes_reach_the_provider_as_base64(client, provider):
    content = bytes(range(256))
    client.send("resend", EMAIL | {"attachments": ({"filename": "a.bin", "content": content},)}, key="k")
    assert json.loads(provider.requests[0].body)["attachments"][0]["content"] == b64encode(content).decode()


def test_a_decimal_keeps_every_digit_both_ways(staging):
    model = {"total": Decimal("12345678901234567890.123456789012345678901"), "paid": True, "note": None}
    message = {"From": "shop@example.com", "To": "ada@example.com", "TemplateId": 1, "TemplateModel": model}
    assert staging.capture(staging.send("postmark", message, key="k").operation_id).payload["TemplateModel"] == model


@pytest.mark.parametrize("value", [Decimal("NaN"), float("inf"), {1: "a"}, {"a"}, "\ud800"])
def test_a_payload_that_json_cannot_hold_sends_nothing(client, value):
    with pytest.raises((TypeError, ValueError)):
        client.send("resend", EMAIL | {"text": value}, key="k")
    assert client.usage().used == 0


def test_an_unknown_provider_is_named(client):
    with pytest.raises(ValueError, match="'sendmail'"):
        client.send("sendmail", EMAIL, key="k")


def test_an_invalid_payload_names_its_field(client):
    with pytest.raises(FixRequestError) as caught:
        client.send("resend", EMAIL | {"from": 7}, key="k", retry_for=30)
    error = caught.value
    assert (error.code, error.status, list(error.fields), error.in_doubt) == ("invalid_request", 400, ["from"], False)
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), vars(copy)) == (FixRequestError, vars(error))


@pytest.mark.parametrize("name", PROVIDERS)
@pytest.mark.parametrize("behaviour", [refuse, rate_limit])
def test_a_providers_refusal_and_its_replay_need_a_new_key(client, provider, name, behaviour):
    provider.script(behaviour)
    for _ in range(2):
        with pytest.raises(NewKeyError) as caught:
            client.send(name, payload(name), key="k", retry_for=30)
        assert caught.value.state == client.operation(caught.value.operation_id).state == "failed"
    assert provider.count == 1


def test_an_sms_refusal_carries_the_providers_answer(client, provider):
    provider.script(rate_limit)
    with pytest.raises(NewKeyError) as caught:
        client.send("twilio", payload("twilio"), key="k")
    error = caught.value
    assert (error.code, error.status, error.retry_after, error.body["code"]) == ("provider_refused", 429, 7, 20429)


@pytest.mark.parametrize("name", ["resend", "twilio"])
def test_an_unknown_outcome_must_be_reconciled(client, provider, name):
    provider.script(lose_reply)
    with pytest.raises(ReconcileError) as sending:
        client.send(name, payload(name), key="k", retry_for=30)
    with pytest.raises(ReconcileError, match="outcome is unknown") as waiting:
        client.wait_until_settled(sending.value.operation_id)
    assert (sending.value.state, waiting.value.state, sending.value.in_doubt) == ("unknown", "unknown", True)
    assert provider.count == 1


def test_a_reused_key_must_be_reconciled(client):
    first = client.send("resend", EMAIL, key="k")
    with pytest.raises(ReconcileError, match="idempotency_key_payload_conflict") as caught:
        client.send("resend", payload("resend", "Other"), key="k")
    assert caught.value.operation_id == first.operation_id


def test_an_async_send_is_followed_to_its_end(client, provider, release):
    provider.script(hold(release))
    accepted = client.send("resend", EMAIL, key="k", respond_async=True)
    assert (accepted.status, accepted.pending, accepted.message_id) == (202, True, None)
    with pytest.raises(SameKeyError) as repeat:
        client.send("resend", EMAIL, key="k")
    assert (repeat.value.state, repeat.value.retry_after) == ("in_progress", 1)
    with pytest.raises(ReconcileError, match="not_settled"):
        client.wait_until_settled(accepted.operation_id, timeout=0)
    threading.Timer(0.2, release.set).start()
    operation = client.wait_until_settled(accepted.operation_id)
    assert (operation.state, operation.message_id) == ("succeeded", provider.requests[0].message_id)
    assert operation.created_at <= operation.history[-1].at <= operation.settled_at < operation.expires_at


def test_a_duplicate_can_wait_for_the_first(client, provider, release):
    provider.script(hold(release))
    client.send("resend", EMAIL, key="k", respond_async=True)
    threading.Timer(0.2, release.set).start()
    assert client.send("resend", EMAIL, key="k", wait=20).replayed


def test_send_before_is_a_deadline(client, provider):
    now = datetime.now(UTC)
    with pytest.raises(FixRequestError, match="send_before_passed"):
        client.send("resend", EMAIL, key="k", send_before=now - timedelta(seconds=1))
    with pytest.raises(FixRequestError, match="no zone"):
        client.send("resend", EMAIL, key="k", send_before=now.replace(tzinfo=None))
    client.send("resend", EMAIL, key="k", send_before=now + timedelta(minutes=5))
    assert provider.count == 1


@pytest.mark.parametrize("operation_id", ["absent", "a b/é?x#y%zz", ".."])
def test_an_odd_id_is_still_signed_as_sent(client, operation_id):
    with pytest.raises(FixRequestError, match="not_found"):
        client.operation(operation_id)


def test_captures_are_paged_and_counted(staging, provider):
    sent = [staging.send(name, payload(name), key="k") for name in PROVIDERS]
    assert all(each.captured for each in sent)
    read = list(staging.captures(page_size=4))
    assert {each.operation_id: each.message_id for each in read} == {
        each.operation_id: each.message_id for each in sent
    }
    assert staging.capture_page(limit=4).captures == tuple(read[:4])
    usage = staging.usage()
    assert (len(read), usage.used, usage.allowance, provider.count) == (6, 6, 100, 0)


def test_an_async_capture_is_not_pending(staging):
    assert not staging.send("resend", EMAIL, key="k", respond_async=True).pending


@pytest.mark.parametrize("kind", KINDS)
def test_a_secret_is_never_shown(live, kind):
    secret = b64encode(b"s" * 32).decode()
    credential = KINDS[kind]("key_absent", secret)
    with pytest.raises(FixRequestError, match="unauthenticated") as refused:
        Client(live.url, credential).usage()
    with pytest.raises(ValueError, match="secret") as malformed:
        KINDS[kind]("key_absent", secret + "\n")
    with pytest.raises(ValueError, match="base URL") as misplaced:
        Client(f"http://user:{secret}@127.0.0.1:port", credential)
    traces = [traceback.format_exception(each.value) for each in (refused, malformed, misplaced)]
    assert secret not in repr([credential, vars(refused.value), traces])


@pytest.mark.parametrize("url", ["", "127.0.0.1:1", "ftp://127.0.0.1", "http://u:p@127.0.0.1", "http://127.0.0.1/?"])
def test_a_bad_base_url_is_refused(url):
    with pytest.raises(ValueError, match="base URL"):
        Client(url, Bearer("secret"))


@pytest.mark.parametrize("page", ["docs/client.md", "client/README.md"])
def test_the_first_example_replays_and_loads_no_server_code(live, app, provider, page):
    text = (Path(__file__).parents[2] / page).read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]
    check = "import sys; assert not {'blueprints', 'ledger', 'schemas', 'workers', 'cryptography'} & set(sys.modules)"
    environment = live.environment | {"ONCEWARD_URL": live.url, "ONCEWARD_SECRET": app.secret}
    command = [sys.executable, "-c", example + check]
    first, second = (subprocess.check_output(command, env=environment, text=True).split() for _ in range(2))
    assert (first[1], second, provider.count) == ("False", [first[0], "True"], 1)
