"""The client's relays, guarded calls and disclosures, against a running gateway."""

import gzip
import json
import pickle

import pytest

from ledger.access.vault import put_entry
from onceward_client import Bearer, Client, FixRequestError, HmacSha256, NewKeyError, ReconcileError, SameKeyError
from tests.fakes.provider import answer, lose_reply
from tests.fakes.samples import CREDENTIALS

JSON = {"Content-Type": "application/json"}
GRANTS = ["guard:chat", "relay:stripe", "relay:square", "relay:aws:sqs:SendMessage", "secret:token", "db:main"]


@pytest.fixture
def app(live, provider):
    provider.default = answer(201, b'{"id": 7}', JSON)
    app = live.new_app()
    app.set_provider("stripe", provider.url, credentials={"api_key": "sk_dummy"})
    app.set_provider("square", provider.url, credentials={"access_token": "square-dummy"})
    app.set_provider("aws", provider.url, credentials=CREDENTIALS["aws"])
    upstream = {"credentials": {"headers": {}, "pass_headers": []}, "base_url": provider.url}
    entries = [("upstream", "chat", upstream), ("secret", "token", "s3cret-é"), ("db", "main", "postgres://db")]
    for entry in entries:
        put_entry(live.store, app.actor, app.name, "production", *entry)
    return app.with_key(kind="hmac-sha256", allow=GRANTS)


@pytest.fixture
def client(app):
    with Client(app.gateway.url, HmacSha256(app.key_id, app.secret)) as client:
        yield client


@pytest.fixture
def offline(provider):
    """A retrying client whose gateway is the fake."""
    with Client(provider.url, HmacSha256("key_1", "dummy"), retry_for=30) as client:
        yield client


def test_a_guarded_call_is_made_once_replayed_and_found_by_its_key(client, provider):
    call = {"key": "k", "json": {"text": "é"}, "query": {"to": ["a b", "c"]}}
    first, second = (client.guard("chat", "post", "/rooms/é%2F1?x=1", **call) for _ in range(2))

    [received] = provider.requests
    assert (received.path, json.loads(received.body)) == ("/rooms/%C3%A9%2F1?x=1&to=a+b&to=c", {"text": "é"})
    assert (first.status, first.json(), first.replayed, first.body_retained) == (201, {"id": 7}, False, True)
    assert (second.body, second.replayed) == (first.body, True)
    assert client.guarded_operation_by_key("chat", "k").operation_id == first.operation_id


def test_a_guarded_call_can_be_left_to_run(client):
    result = client.guard("chat", "POST", "/", key="k", respond_async=True)

    assert (result.pending, client.wait_until_settled(result.operation_id).state) == (True, "succeeded")


def test_bytes_pass_both_ways_and_a_read_needs_no_key(client, provider):
    provider.default = answer(200, gzip.compress(b"\xff\x00"), {"Content-Encoding": "gzip", "ETag": '"1"'})
    client.guard("chat", "PUT", "file", key="k", body=b"\x00\xfe", headers={"content-type": "image/png"})
    read = client.guard("chat", "GET", "file", key=None)

    assert (provider.requests[0].body, provider.requests[0].headers["content-type"]) == (b"\x00\xfe", "image/png")
    assert (read.body, read.json(), read.headers["etag"]) == (b"\xff\x00", None, '"1"')


CALLS = {
    "guarded": lambda client: client.guard("chat", "POST", "/m", key="k"),
    "keyless": lambda client: client.guard("chat", "POST", "/m", key=None),
    "read": lambda client: client.guard("chat", "GET", "/m", key=None),
    "relayed": lambda client: client.relay("stripe", "POST", "/v1/refunds", key="k"),
}


@pytest.mark.parametrize(
    ("call", "status", "error"),
    [
        ("guarded", 422, NewKeyError),
        ("guarded", 401, FixRequestError),
        ("guarded", 429, SameKeyError),
        ("keyless", 422, FixRequestError),
        ("read", 404, FixRequestError),
        ("read", 500, SameKeyError),
        ("relayed", 402, FixRequestError),
        ("relayed", 409, ReconcileError),
        ("relayed", 429, SameKeyError),
        ("relayed", 500, ReconcileError),
    ],
)
def test_an_upstreams_failure_is_judged_by_its_status_and_not_by_its_words(client, provider, call, status, error):
    lookalike = {"code": "unauthenticated", "message": "No.", "retry": "new_key"}
    provider.script(answer(status, json.dumps(lookalike).encode(), JSON))
    with pytest.raises(error) as raised:
        CALLS[call](client)

    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.status, copy.body, copy.in_doubt) == (status, lookalike, error is ReconcileError)
    assert (copy.code.startswith("upstream_"), copy.headers["content-type"]) == (True, "application/json")


@pytest.mark.parametrize("call", ["guarded", "relayed"])
def test_an_upstreams_lost_reply_is_doubt(client, provider, call):
    provider.script(lose_reply)
    with pytest.raises(ReconcileError) as raised:
        CALLS[call](client)

    assert (raised.value.state, raised.value.in_doubt, provider.count) == ("unknown", True, 1)


def test_a_relay_passes_on_each_repeat_with_the_native_key(client, provider):
    results = [client.relay("stripe", "POST", "/v1/refunds", key="k", form={"a[b]": 1}) for _ in range(2)]

    assert [(each.headers["idempotency-key"], each.body) for each in provider.requests] == [("k", b"a%5Bb%5D=1")] * 2
    assert results[0].operation_id != results[1].operation_id


def test_aws_takes_json_parameters(client, provider):
    provider.script(answer(200, b'{"MessageId": "m-1"}', {"Content-Type": "application/x-amz-json-1.0"}))
    parameters = {"QueueUrl": f"{provider.url}/1/queue", "MessageBody": "Hello"}

    assert client.relay_aws("sqs", "SendMessage", parameters).json()["MessageId"] == "m-1"
    assert json.loads(provider.requests[0].body) == parameters


def test_a_lost_connection_is_retried_for_a_guard_and_never_for_a_relay(offline, provider):
    provider.script(lose_reply, lose_reply, answer(204, b"", {"Onceward-State": "succeeded", "Operation-Id": "1"}))
    with pytest.raises(ReconcileError, match="reply_lost"):
        CALLS["relayed"](offline)

    assert provider.count == 1
    assert (CALLS["guarded"](offline).status, provider.count) == (204, 3)


def test_mistaken_arguments_are_refused_before_any_request(offline, provider):
    for path in ("/../../secrets/get", "a/./b", "a/..?x", "a#b"):
        with pytest.raises(ValueError, match="A path may"):
            offline.guard("chat", "POST", path, key="k")
    with pytest.raises(ValueError, match="one of json"):
        offline.guard("chat", "POST", "/", key="k", json={}, body=b"")
    with pytest.raises(TypeError, match="data"):
        offline.guard("chat", "POST", "/", key="k", data={})
    with pytest.raises(ValueError, match="from the body"):
        offline.relay("square", "POST", "/v2/payments", key="k")
    with pytest.raises(ValueError, match="relay_aws"):
        offline.relay("aws", "POST", "/", key=None)
    assert provider.count == 0


def test_a_value_is_disclosed_each_time_and_kept_out_of_its_repr(client):
    disclosed = [client.secret("token"), client.secret("token"), client.database("main")]

    assert [each.value for each in disclosed] == ["s3cret-é", "s3cret-é", "postgres://db"]
    assert str(disclosed[0]) == "Disclosure(name='token')"
    assert client.usage().used == 3


def test_a_bearer_key_gets_no_disclosure(app):
    with Client(app.gateway.url, Bearer(app.with_key().secret)) as client, pytest.raises(FixRequestError, match="sign"):
        client.secret("token")


def test_each_try_of_a_disclosure_has_a_new_request_id(offline, provider):
    provider.script(lose_reply, answer(200, b'{"name": "token", "value": "v"}', JSON))

    assert offline.secret("token").value == "v"
    assert len({received.headers["x-gm-credential-request-id"] for received in provider.requests}) == 2
