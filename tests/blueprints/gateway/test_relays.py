"""What every relay promises, and what each adds."""

import json
import socket
from base64 import b64encode
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest
from sqlalchemy import func, select

from ledger.calls.tables import call_payloads, calls
from ledger.store.clock import SECOND
from onceward_client import HmacSha256
from onceward_client.messages import Request
from tests.fakes.provider import FakeProvider, answer, lose_reply
from tests.harness.servers import eventually, free_port
from tests.workers.providers.relays.support import CREDENTIALS
from workers.providers.relays import RELAYS
from workers.providers.relays.paypal_tokens import Tokens

JSON = {"Content-Type": "application/json"}
TOKEN_PATH = "/v1/oauth2/token"
PAYPAL_TOKEN = "dummy-paypal-access-token"
TRANSACTION = {"TransactItems": [{"Delete": {"TableName": "orders", "Key": {"id": {"S": "1"}}}}]}


@dataclass
class Case:
    name: str
    path: str
    # Where the native key goes: a header, or else a field of the body.
    key_name: str
    key_chars_max: int
    own_reply_header: str
    credential: str

    @property
    def grant(self):
        return "relay:aws:dynamodb:TransactWriteItems" if self.name == "aws" else f"relay:{self.name}"

    @property
    def target(self):
        return f"/relay/{self.name}{self.path}"

    def content(self, key):
        body, headers = dict(TRANSACTION), {}
        if key is not None:
            (headers if "-" in self.key_name else body)[self.key_name] = key
        return body, headers

    def call(self, app, key=None, headers=None):
        body, key_header = self.content(key)
        return app.request("POST", self.target, body, headers=key_header | (headers or {}))

    def key_in(self, received):
        return (received.headers | json.loads(received.body)).get(
            self.key_name.lower() if "-" in self.key_name else self.key_name
        )


CASES = {
    case.name: case
    for case in (
        Case("stripe", "/v1/charges", "Idempotency-Key", 255, "Request-Id", CREDENTIALS["stripe"]["api_key"]),
        Case("square", "/v2/payments", "idempotency_key", 45, "Square-Version", CREDENTIALS["square"]["access_token"]),
        Case("paypal", "/v2/checkout/orders", "PayPal-Request-Id", 108, "PayPal-Debug-Id", PAYPAL_TOKEN),
        Case(
            "cloudflare",
            "/client/v4/accounts",
            "Idempotency-Key",
            255,
            "CF-Ray",
            CREDENTIALS["cloudflare"]["api_token"],
        ),
        Case(
            "aws",
            "/dynamodb/TransactWriteItems",
            "ClientRequestToken",
            36,
            "X-Amzn-RequestId",
            CREDENTIALS["aws"]["session_token"],
        ),
    )
}
STRIPE, PAYPAL, AWS = CASES["stripe"], CASES["paypal"], CASES["aws"]

every_relay = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
http_relays = pytest.mark.parametrize(
    "case", [each for each in CASES.values() if each is not AWS], ids=lambda case: case.name
)
on_both_databases = pytest.mark.parametrize("backend", ["sqlite", "postgresql"])


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture(autouse=True)
def no_cached_tokens(monkeypatch):
    """A later fake may get an earlier one's port."""
    monkeypatch.setattr(RELAYS["paypal"], "_tokens", Tokens())


def connect(app, provider, environment="production", credentials=CREDENTIALS):
    provider.default = answer(200, b"{}", JSON)
    provider.pages[TOKEN_PATH] = answer(200, json.dumps({"access_token": PAYPAL_TOKEN, "expires_in": 3600}).encode())
    for name in CASES:
        app.set_provider(name, provider.url, environment, credentials[name])
    return app.with_key(environment, allow=[case.grant for case in CASES.values()])


@pytest.fixture
def app(rig, provider):
    return connect(rig.new_app(), provider)


@every_relay
@on_both_databases
def test_the_native_key_is_forwarded_untouched_and_each_repeat_is_a_call_of_its_own(app, provider, case):
    key = '"Order 1/é"' if "-" not in case.key_name else '"Order 1/a"'

    first, second = case.call(app, key), case.call(app, key)

    assert (first.status, first.json, first.headers["Onceward-State"]) == (200, {}, "succeeded")
    assert [case.key_in(received) for received in provider.requests] == [key, key]
    assert (first.id != second.id, "Idempotency-Replayed" in second.headers, app.used) == (True, False, 2)


@every_relay
def test_no_key_is_invented_nor_made_from_the_gateways(app, provider, case):
    case.call(app, headers={"X-GM-Idempotency-Key": "k"})

    assert (case.key_in(provider.requests[0]), json.loads(provider.requests[0].body)) == (None, TRANSACTION)


@every_relay
def test_a_bad_key_is_refused_before_any_charge(app, provider, case):
    for key in ("", " ", "k" * (case.key_chars_max + 1)):
        refusal = case.call(app, key)
        assert (refusal.error, list(refusal.json["fields"])) == (
            (400, "invalid_idempotency_key", "fix_request"),
            [case.key_name],
        )

    assert (provider.count, app.used) == (0, 0)
    assert case.call(app, "k" * case.key_chars_max).status == 200


@every_relay
def test_only_listed_headers_cross_either_way(app, provider, case):
    provider.script(answer(200, b"{}", JSON | {case.own_reply_header: "r", "Set-Cookie": "a=b", "X-Private": "p"}))

    reply = case.call(
        app, headers={"Cookie": "a=b", "X-Forwarded-Host": "b", "X-Amz-Target": "Other", "X-Auth-Key": "k"}
    )

    sent = provider.requests[0].headers
    assert not {"cookie", "x-forwarded-host", "x-auth-key"} & sent.keys()
    assert (sent["host"], sent.get("x-amz-target") != "Other") == (urlsplit(provider.url).netloc, True)
    assert case.credential in str(sent)
    assert app.secret not in str(sent)
    assert [reply.headers.get(name) for name in (case.own_reply_header, "Set-Cookie", "X-Private")] == ["r", None, None]


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("stripe", "Stripe-Version"),
        ("square", "Square-Version"),
        ("paypal", "Prefer"),
        ("cloudflare", "CF-R2-Jurisdiction"),
    ],
)
def test_a_providers_own_request_headers_reach_it(app, provider, name, header):
    CASES[name].call(app, headers={header: "value"})

    assert provider.requests[0].headers[header.lower()] == "value"


@http_relays
def test_method_path_query_and_body_go_as_they_came(app, provider, case):
    app.request("PUT", f"{case.target}/a%2Fb?x=%20+&x=2", b'{ "a": 1.10 }', headers=JSON)

    [received] = provider.requests
    assert (received.method, received.path, received.body) == ("PUT", f"{case.path}/a%2Fb?x=%20+&x=2", b'{ "a": 1.10 }')


@pytest.mark.parametrize(
    ("case", "header"), [(STRIPE, "Stripe-Account"), (STRIPE, "Stripe-Context"), (PAYPAL, "PayPal-Auth-Assertion")]
)
def test_a_header_that_selects_another_account_needs_a_grant(app, provider, case, header):
    grant = f"{case.grant}:header:{header}"

    refusal = case.call(app, headers={header: "other"})
    assert (refusal.status, grant.lower() in refusal.json["message"], app.used) == (403, True, 0)
    assert case.call(app.with_key(allow=[grant]), headers={header: "other"}).status == 403
    assert case.call(app.with_key(allow=[case.grant, grant]), headers={header: "other"}).status == 200
    assert [received.headers[header.lower()] for received in provider.requests] == ["other"]


@every_relay
def test_a_key_needs_a_grant_for_this_relay(app, provider, case):
    others = app.with_key(allow=[other.grant for other in CASES.values() if other is not case])

    assert (case.call(others).error, provider.count, app.used) == ((403, "forbidden", "fix_request"), 0, 0)


@http_relays
def test_a_key_can_be_limited_to_methods_and_paths(app, provider, case):
    path = case.path.removeprefix("/client/v4")
    limited = app.with_key(allow=[f"{case.grant}:POST:{path}", f"{case.grant}:GET:{path}/*"])
    tries = [("POST", ""), ("GET", "/1"), ("GET", ""), ("DELETE", "/1"), ("GET", "/1/2"), ("GET", "/1%2F2")]

    assert [limited.request(method, case.target + rest).status for method, rest in tries] == [200, 200, *[403] * 4]
    assert (provider.count, app.used) == (2, 2)


@every_relay
def test_each_environment_calls_out_with_its_own_credentials(app, provider, case):
    staged = {
        name: {field: value if field == "region" else f"staging-{value}" for field, value in credentials.items()}
        for name, credentials in CREDENTIALS.items()
    }
    with FakeProvider() as sandbox:
        assert case.call(connect(app, sandbox, "staging", staged)).status == 200
    unconfigured = case.call(app.with_key("development", allow=[case.grant]))

    if case is PAYPAL:
        basic = b64encode(b"staging-dummy-paypal-id:staging-dummy-paypal-secret").decode()
        assert sandbox.lookups[0].headers["authorization"] == f"Basic {basic}"
    else:
        assert f"staging-{case.credential}" in str(sandbox.requests[0].headers)
    assert (unconfigured.json["code"], provider.count, app.used) == ("provider_not_configured", 0, 1)


@every_relay
def test_a_credential_quoted_in_a_reply_is_masked(app, provider, case):
    body = json.dumps({"__type": "Denied", "message": f"Bad {case.credential}"}).encode()
    # As Java's encoders write it.
    provider.script(answer(403, body.replace(b"=", b"\\u003d"), JSON | {case.own_reply_header: case.credential}))

    reply = case.call(app)

    assert (reply.status, reply.headers[case.own_reply_header]) == (403, "[redacted]")
    assert b'"Bad [redacted]"' in reply.body


@every_relay
@on_both_databases
def test_a_lost_reply_is_unknown_with_advice_and_is_not_retried(rig, app, provider, case):
    provider.script(lambda exchange: setattr(exchange, "close_connection", True))

    lost = case.call(app, "k")
    rig.sweep()

    assert (lost.error, lost.json["state"]) == ((502, "relay_indeterminate", "reconcile"), "unknown")
    assert {"aws": "ClientToken", "cloudflare": "no idempotency key"}.get(case.name, case.key_name) in lost.json[
        "message"
    ]
    assert (lost.headers["Stripe-Should-Retry"], lost.headers["X-Should-Retry"]) == ("false", "false")
    assert (app.state(lost.id), provider.count, app.used) == ("unknown", 1, 1)


@every_relay
@pytest.mark.parametrize(("status", "state"), [(400, "failed"), (429, "failed"), (307, "failed"), (503, "unknown")])
def test_an_error_is_passed_on_charged_and_not_retried(app, provider, case, status, state):
    headers = JSON | {"Retry-After": "7", "Location": provider.url}
    provider.script(answer(status, b'{"__type": "Refused", "message": "No."}', headers))

    reply = case.call(app, "k")

    assert (reply.status, b'"No."' in reply.body, reply.headers["Retry-After"]) == (status, True, "7")
    assert (reply.headers["Onceward-State"], app.state(reply.id), provider.count, app.used) == (state, state, 1, 1)


@every_relay
def test_a_provider_that_is_not_reached_leaves_the_call_unsent(app, case):
    app.set_provider(case.name, f"http://127.0.0.1:{free_port()}", credentials=CREDENTIALS[case.name])

    reply = case.call(app)

    assert (reply.error, app.state(reply.id)) == ((503, "provider_unreachable", "same_key"), "unsent")


@every_relay
@on_both_databases
def test_bodies_are_erased_once_answered(rig, app, provider, case):
    def bodies():
        with rig.store.database.transaction() as connection:
            results = connection.scalar(select(func.count(calls.c.sealed_result)))
            return results + connection.scalar(select(func.count()).select_from(call_payloads))

    provider.script(provider.default, answer(400, b"{}"), answer(500, b"{}"))
    replies = [case.call(app) for _ in range(3)]

    eventually(lambda: bodies() == 0, timeout=10)
    assert [app.state(reply.id) for reply in replies] == ["succeeded", "failed", "unknown"]


@every_relay
def test_a_signed_request_covers_the_native_key(rig, app, provider, case):
    signer = app.with_key(kind="hmac-sha256", allow=[case.grant])

    def signed(native_key):
        """Signed for the key "k", and sent with `native_key`."""
        request = Request("POST", case.target, "k", JSON, json.dumps(case.content("k")[0]).encode())
        signature = HmacSha256(signer.key_id, signer.secret).headers(request, case.target, rig.store.now() // SECOND)
        body, key_header = case.content(native_key)
        headers = JSON | signature | key_header | {"X-GM-Idempotency-Key": "k"}
        return rig.request("POST", case.target, headers, json.dumps(body).encode())

    assert (signed("k").status, signed("other").status) == (200, 400 if "-" in case.key_name else 401)
    assert [case.key_in(received) for received in provider.requests] == ["k"]
    assert not [name for name in provider.requests[0].headers if name.startswith("x-gm-")]


def test_stripes_own_advice_on_a_5xx_stands(app, provider):
    provider.script(answer(503, b"{}", {"Stripe-Should-Retry": "true"}))

    assert STRIPE.call(app, "k").headers.getlist("Stripe-Should-Retry") == ["true"]


def test_paypals_token_is_kept_until_paypal_refuses_it(app, provider):
    provider.script(provider.default, answer(401, b"{}"))

    seen = [(PAYPAL.call(app).status, len(provider.lookups)) for _ in range(3)]

    assert (seen, provider.count) == ([(200, 1), (401, 1), (200, 2)], 3)
    assert provider.lookups[0].body == b"grant_type=client_credentials"


@pytest.mark.parametrize(
    ("failure", "reason"), [(answer(401, b"{}"), "oauth_refused"), (lose_reply, "oauth_unavailable")]
)
def test_without_a_paypal_token_the_call_is_unsent(app, provider, failure, reason):
    provider.pages[TOKEN_PATH] = failure

    reply = PAYPAL.call(app)

    assert (reply.status, reason in reply.json["message"], app.state(reply.id), provider.count) == (
        503,
        True,
        "unsent",
        0,
    )


@pytest.mark.parametrize("grant", ["relay:aws", "relay:aws:dynamodb:GetItem", "relay:aws:sqs:TransactWriteItems"])
def test_an_aws_key_must_list_the_operation(app, provider, grant):
    refusal = AWS.call(app.with_key(allow=[grant]))

    assert (refusal.status, AWS.grant in refusal.json["message"], provider.count) == (403, True, 0)


@pytest.mark.parametrize(
    ("method", "target", "body", "status", "cause"),
    [
        ("GET", AWS.target, None, 405, "POST"),
        ("POST", f"{AWS.target}?a=b", TRANSACTION, 400, "query"),
        ("POST", AWS.target, b"{", 400, "not valid JSON"),
        ("POST", AWS.target, TRANSACTION | {"Token": "k"}, 400, "Token: Unknown parameter"),
        ("POST", "/relay/aws/dynamodb/TransactWrite", {}, 400, "no operation TransactWrite"),
        ("POST", "/relay/aws/dynamo/TransactWriteItems", {}, 400, "no service dynamo"),
        ("POST", "/relay/square/v2/payments", b"{", 400, "not valid JSON"),
        ("POST", "/relay/square/v2/payments", {"idempotency_key": 7}, 400, "Must be a string"),
        ("POST", "/relay/adyen/payments", {}, 404, "stripe, square"),
    ],
)
def test_bad_input_is_refused_before_any_charge(app, provider, method, target, body, status, cause):
    refusal = app.request(method, target, body)

    assert (refusal.status, provider.count, app.used) == (status, 0, 0)
    assert cause in refusal.json["message"]


def test_an_unreadable_aws_success_is_unknown(app, provider):
    provider.script(answer(200, b"<html>Welcome</html>"))

    reply = AWS.call(app)

    assert (reply.error, app.state(reply.id)) == ((502, "relay_indeterminate", "reconcile"), "unknown")


def test_s3s_error_inside_a_200_is_no_success(app, provider):
    provider.script(
        answer(200, b'<?xml version="1.0"?>\n \n<Error><Code>SlowDown</Code><Message>No.</Message></Error>')
    )
    copy = {"Bucket": "b", "Key": "k", "CopySource": "b/old"}

    reply = app.with_key(allow=["relay:aws:s3:CopyObject"]).request("POST", "/relay/aws/s3/CopyObject/", copy)

    assert (reply.status, reply.json) == (500, {"Error": {"Code": "SlowDown", "Message": "No."}})
    assert (app.state(reply.id), provider.count) == ("unknown", 1)


def raw_status(app, target, *header_lines):
    """HTTP clients tidy a target before they send it."""
    lines = [f"POST {target} HTTP/1.1", "Host: gateway", f"Authorization: Bearer {app.secret}", *header_lines, "", ""]
    with socket.create_connection(("127.0.0.1", urlsplit(app.gateway.url).port), 30) as connection:
        connection.sendall("\r\n".join(lines).encode())
        with connection.makefile("rb") as reply:
            return int(reply.readline().split()[1])


@every_relay
def test_no_target_leaves_the_base_path(live, provider, case):
    app = connect(live.new_app(), provider)
    endings = ["/../x", "/%2e%2E/x", "/%252e%252e/x", "/..%2Fx", "/..%5Cx", "/..;/x", "/.", "/a%00", "/a%0D%0Ab", "#x"]
    targets = [case.target + ending for ending in endings] + [f"/relay/{case.name}/%2F127.0.0.1:9{case.path}"]

    assert {target: status for target in targets if (status := raw_status(app, target)) not in (400, 404)} == {}
    assert (provider.count, app.used) == (0, 0)


@pytest.mark.parametrize("ending", ["/é", "?name=é"])
def test_a_target_that_cannot_be_sent_is_refused(live, provider, ending):
    app = connect(live.new_app(), provider)

    assert (raw_status(app, STRIPE.target + ending), app.used) == (400, 0)


def test_a_native_key_sent_twice_must_have_one_value(live, provider):
    app = connect(live.new_app(), provider)

    assert raw_status(app, STRIPE.target, "Idempotency-Key: a", "Idempotency-Key: b") == 400
    assert raw_status(app, STRIPE.target, "Idempotency-Key: a", "Idempotency-Key: a") == 200
    assert [received.headers["idempotency-key"] for received in provider.requests] == ["a"]
