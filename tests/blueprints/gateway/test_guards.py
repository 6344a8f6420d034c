import gzip
import json
from http.client import HTTPConnection

import pytest
from urllib3 import encode_multipart_formdata

from ledger.access.keys import change_grants
from ledger.store.clock import DAY
from schemas.limits import MIB, REPLY_BYTES_MAX
from tests.fakes import provider as fake
from tests.harness.callers import ASYNC, at_once
from tests.harness.servers import eventually, free_port

TOKEN = "xoxb-stored-credential"
JSON, FORM = {"Content-Type": "application/json"}, {"Content-Type": "application/x-www-form-urlencoded"}
one_backend = pytest.mark.parametrize("backend", ["sqlite"])


def guarded(gateway, provider, **options):
    app = gateway.new_app(**options)
    app.set_upstream(
        "chat", f"{provider.url}/api", headers={"Authorization": f"Bearer {TOKEN}"}, pass_headers=["X-Team"]
    )
    provider.default = fake.answer(201, b'{"ok": true}', JSON)
    return app.with_key(allow=["guard:chat"])


@pytest.fixture
def app(rig, provider):
    return guarded(rig, provider)


def post(app, body=b"{}", headers=JSON, path="/post", method="POST", key="k"):
    return app.request(method, f"/guard/chat{path}", body, key=key, headers=headers)


def test_one_request_is_made_with_the_stored_headers_and_then_replayed(app, provider):
    headers = JSON | {
        "X-Team": "blue",
        "Cookie": "a=b",
        "X-Forwarded-For": "10.0.0.1",
        "X-HTTP-Method-Override": "DELETE",
    }

    answers = at_once(20, lambda _: post(app, b'{ "a": 1.50 }', headers | {"Prefer": "wait=20"}, "/a%2Fb/?q=%20&r"))

    [request] = provider.requests
    assert (request.path, request.body) == ("/api/a%2Fb/?q=%20&r", b'{ "a": 1.50 }')
    assert request.headers.keys() == {
        "authorization",
        "content-type",
        "x-team",
        "host",
        "user-agent",
        "accept-encoding",
        "content-length",
    }
    assert request.headers["authorization"] == f"Bearer {TOKEN}"
    assert {(each.status, each.body, each.headers["Onceward-State"]) for each in answers} == {
        (201, b'{"ok": true}', "succeeded")
    }
    assert (app.used, app.get("/operations/lookup?upstream=chat", key="k").id) == (1, answers[0].id)


@pytest.mark.parametrize(
    ("status", "sent", "headers", "received"),
    [
        (201, gzip.compress(b"made"), {"Content-Encoding": "gzip", "Content-Type": "text/plain"}, b"made"),
        (200, bytes(range(256)), {"Content-Type": "image/png"}, bytes(range(256))),
        (204, b"", {}, b""),
        (303, b"", {}, b""),
        (422, b"no", {}, b"no"),
    ],
    ids=["gzip", "binary", "empty", "redirect", "refusal"],
)
def test_a_replay_keeps_status_body_and_safe_headers(app, provider, status, sent, headers, received):
    safe = {"Location": "/things/7", "ETag": '"v1"', "X-Team": "blue"}
    provider.script(
        fake.answer(status, sent, headers | safe | {"Set-Cookie": "a=b", "X-Accel-Redirect": "/x", "Operation-Id": "x"})
    )

    for answer in (post(app), post(app)):
        assert (answer.status, answer.body, int(answer.headers.get("Content-Length", 0))) == (
            status,
            received,
            len(received),
        )
        assert {name: answer.headers[name] for name in safe} == safe
        assert answer.headers.get("Content-Type") == headers.get("Content-Type")
        assert not any(name in answer.headers for name in ("Set-Cookie", "X-Accel-Redirect", "Content-Encoding"))
        assert app.state(answer.id) == ("failed" if status == 422 else "succeeded")
    assert provider.count == 1


@pytest.mark.parametrize("status", [401, 403, 429])
def test_being_turned_away_is_passed_on_and_leaves_the_call_unsent(app, provider, status):
    provider.script(fake.answer(status, b"later", {"Retry-After": "3"}))

    first = post(app)
    state = app.state(first.id)
    second = post(app)

    assert (first.status, first.body, first.headers["Retry-After"], state) == (status, b"later", "3", "unsent")
    assert (second.status, second.id, app.used, provider.count) == (201, first.id, 1, 2)


@pytest.mark.parametrize("behaviour", [fake.answer(500), fake.answer(503), fake.answer(408), fake.reset])
def test_a_server_error_or_a_lost_reply_is_unknown(app, provider, behaviour):
    provider.script(behaviour)

    first, again = post(app), post(app)

    assert (first.error, again.error) == (
        (502, "guard_indeterminate", "reconcile"),
        (409, "guard_indeterminate", "reconcile"),
    )
    assert ("Onceward-State" in first.headers, provider.count) == (False, 1)


def test_an_upstream_that_is_down_may_be_tried_again(app, provider):
    app.set_upstream("chat", f"http://127.0.0.1:{free_port()}")

    assert post(app).error == (503, "provider_unreachable", "same_key")


@one_backend
@pytest.mark.parametrize("size", [MIB + 1, REPLY_BYTES_MAX + 1])
def test_a_large_reply_still_holds_its_key(app, provider, size):
    provider.script(fake.answer(200, bytes(size)))

    first, again = post(app), post(app)

    assert (first.body == bytes(size)) is (size <= REPLY_BYTES_MAX)
    assert (again.status, again.json["code"], provider.count) == (200, "body_not_retained", 1)


def upload(boundary, name="a.txt", data=b"\x00\xff", kind="text/plain", parent="root"):
    body, content_type = encode_multipart_formdata([("parent", parent), ("file", (name, data, kind))], boundary)
    return {"body": body, "headers": {"Content-Type": content_type}}


def zipped(text, mtime):
    return {"body": gzip.compress(text, mtime=mtime), "headers": JSON | {"Content-Encoding": "gzip"}}


@one_backend
@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ({"body": b'{"a":1,"b":[2]}'}, {"body": b'{"b": [2.0], "a": 1}'}, True),
        (
            {},
            {"headers": {"Content-Type": "Application/JSON; charset=UTF-8", "Accept": "*/*", "User-Agent": "b"}},
            True,
        ),
        ({"body": b"a=1&b=x+y", "headers": FORM}, {"body": b"b=x%20y&a=1", "headers": FORM}, True),
        ({"path": "/p?a=1&b=2"}, {"path": "/p?b=2&a=1"}, True),
        (upload("one"), upload("two"), True),
        (zipped(b"{}", 1), zipped(b"{ }", 2), True),
        (upload("one"), upload("one", data=b"\x00\xfe"), False),
        (upload("one"), upload("one", name="b.txt"), False),
        (upload("one"), upload("one", kind="image/png"), False),
        (upload("one"), upload("one", parent="other"), False),
        ({"body": b'{"id":9007199254740992}'}, {"body": b'{"id":9007199254740993}'}, False),
        ({"body": b"a=%E9", "headers": FORM}, {"body": b"a=%E8", "headers": FORM}, False),
        ({"body": b'{"a":"x+y"}', "headers": FORM}, {"body": b'{"a":"x y"}', "headers": FORM}, False),
        ({"path": "/p?a=1&a=2"}, {"path": "/p?a=2&a=1"}, False),
        ({}, {"path": "/other"}, False),
        ({}, {"method": "PUT"}, False),
        ({}, {"headers": JSON | {"X-Team": "red"}}, False),
    ],
)
def test_which_requests_are_the_same(app, provider, first, second, is_same):
    assert post(app, **first).status == 201

    assert (post(app, **second).status, provider.count) == (201 if is_same else 409, 1)


@one_backend
@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"body": b'{"amount":1,"amount":2}'}, 400, "more than once"),
        ({"body": b"--x\r\nhalf", "headers": {"Content-Type": "multipart/form-data; boundary=x"}}, 400, "multipart"),
        ({"body": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "multipart"),
        (
            upload("x") | {"body": b'--x\r\nContent-Disposition: form-data; name="a"\r\n\r\n\r\n' * 1001 + b"--x--"},
            413,
            "1000 parts",
        ),
        ({"headers": {"Content-Type": "multipart/mixed; boundary*=utf-8''%e2%82%ac"}}, 400, "boundary"),
        ({"headers": {"Accept": "@@@SKIP_HEADER@@@"}}, 400, "accept"),
        ({"body": b"plain", "headers": {"Content-Encoding": "gzip"}}, 400, "Content-Encoding"),
        (zipped(bytes(21 * MIB), 1), 413, "expanded"),
    ],
)
def test_a_bad_body_is_refused_before_any_charge(app, provider, change, status, cause):
    refused = post(app, **change)

    assert (refused.status, cause in refused.json["message"], app.used, provider.count) == (status, True, 0, 0)


@pytest.mark.parametrize(
    "path",
    [
        "/../x",
        "/a/%2e%2E/x",
        "/a%2f..%2fx",
        "/%252e%252e/x",
        "/a/..;/x",
        "/a\\..\\x",
        "/a%00",
        "/%2525252e%2525252e/x",
        "/..%20/x",
        "/a/.",
        "%2f../x",
    ],
)
def test_a_path_cannot_leave_the_base(live, provider, path):
    app = guarded(live, provider)
    connection = HTTPConnection(live.url.removeprefix("http://"))
    connection.request("POST", f"/guard/chat{path}", headers={"Authorization": f"Bearer {app.secret}"})

    assert (connection.getresponse().status, provider.count, app.used) == (400, 0, 0)


def test_reads_pass_through_unguarded(app, provider):
    provider.script(fake.answer(200, b"1"), fake.answer(500, b"2"), *[fake.reset] * 6)

    answers = [app.get("/guard/chat", key="k") for _ in range(9)]

    assert [each.status for each in answers] == [200, 500, *[502] * 6, 201]
    assert ("Idempotency-Replayed" in answers[0].headers, provider.requests[0].path) == (False, "/api")


def test_a_reply_cannot_show_the_stored_credential(app, provider):
    provider.default = lambda exchange: exchange.answer(
        200, json.dumps(exchange.received.headers).encode(), {"Location": f"/?t={TOKEN}"}
    )

    echoed = post(app)

    assert (echoed.json["authorization"], echoed.headers["Location"]) == ("Bearer [redacted]", "/?t=[redacted]")


def test_secrets_in_a_cookie_or_the_base_path_are_masked_unless_declared_public(app, cli, provider):
    headers = {"Cookie": "session=c2Vzc2lvbi10b2tlbg; lang=en", "X-Workspace": "acme-corporation"}
    base_url = f"{provider.url}/incoming-webhooks/Xk29fPq81LmZ07aB"
    cli(
        f"upstreams set {app.name} chat --env production --base-url {base_url}",
        {"headers": headers, "public": ["acme-corporation"]},
    )
    provider.script(fake.answer(404, b"/incoming-webhooks/Xk29fPq81LmZ07aB c2Vzc2lvbi10b2tlbg acme-corporation"))

    assert post(app).body == b"/incoming-webhooks/[redacted] [redacted] acme-corporation"


def test_head_keeps_the_upstreams_length(app, provider):
    provider.script(fake.answer(200, headers={"Content-Length": 1234}))

    assert app.request("HEAD", "/guard/chat/file").headers["Content-Length"] == "1234"


def test_a_call_answered_202_outlasts_a_429_and_waits_a_week_after_a_401(rig, app, provider):
    provider.script(fake.answer(429), fake.answer(401))

    accepted = post(app, headers=JSON | ASYNC)
    eventually(lambda: app.operation(accepted.id)["reason"] == "http_401")
    rig.advance(6 * DAY)

    assert (app.state(accepted.id), app.operation(accepted.id)["key_held"], provider.count) == ("unsent", True, 2)


def test_grants_limit_methods_and_paths_and_apply_to_replays(rig, app):
    limited = app.with_key(allow=["guard:chat:POST:/rooms/*/messages", "guard:chat:*:/files/**"])
    cases = {
        ("POST", "/rooms/7/messages"): 201,
        ("DELETE", "/files/a/b"): 201,
        ("PUT", "/rooms/7/messages"): 403,
        ("POST", "/rooms/7%2Fadmin/messages"): 403,
        ("POST", "/rooms/7/messages/1"): 403,
        ("POST", "/filesystem"): 403,
        ("POST", "/rooms/7%2Fmessages"): 403,
    }

    assert {(method, path): post(limited, method=method, path=path, key=None).status for method, path in cases} == cases
    assert post(app.with_key(allow=["guard:chatty"])).status == 403
    assert post(app).status == 201
    change_grants(rig.store, app.actor, app.key_id, [], ["guard:chat"])
    assert post(app).error == (403, "forbidden", "fix_request")


def test_each_environment_calls_out_with_its_own_settings(app, provider):
    staging = app.with_key("staging", allow=["guard:chat"])
    post(app)

    assert post(staging).json["code"] == "provider_not_configured"
    app.set_upstream("chat", f"{provider.url}/staging", "staging")
    assert (post(staging).replayed, provider.requests[1].path) == (False, "/staging/post")


def test_the_command_registers_an_upstream_and_never_shows_its_secrets(app, cli, provider):
    line = f"upstreams set {app.name} chat --env production --base-url {provider.url}/secret-path"
    cli(line, {"headers": {"X-Api-Key": TOKEN}})
    post(app)

    listed = cli.run(f"upstreams list {app.name}").output
    assert (provider.requests[0].path, provider.requests[0].headers["x-api-key"]) == ("/secret-path/post", TOKEN)
    assert ("X-Api-Key" in listed, TOKEN in listed, "secret-path" in listed) == (True, False, False)
    assert "never crosses" in cli.run(f"{line} --pass-header Cookie").stderr
    assert "one line" in cli.run(line, {"headers": {"A": "b\r\nC: d"}}).stderr


def test_killing_the_worker_in_a_guarded_call_never_makes_a_second_request(deployment, provider, release):
    deployment.environment["ONCEWARD_PROVIDER_TIMEOUT_SECONDS"] = "1.5"
    app = guarded(deployment.start_all(), provider)
    provider.script(fake.hold(release))
    accepted = post(app, headers=JSON | ASYNC)
    provider.wait_for(1)

    deployment.kill(deployment.worker)
    deployment.redis.client.flushall()
    deployment.start_worker()
    app.await_state(accepted.id, "unknown")

    assert (post(app).error, provider.count) == ((409, "guard_indeterminate", "reconcile"), 1)
