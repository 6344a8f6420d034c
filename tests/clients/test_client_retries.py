"""The client on a bad network: a loopback proxy stands between it and a running gateway."""

import hmac
import http.client
import re
import shutil
import ssl
import subprocess
import threading
import time
from base64 import b64decode
from collections import deque
from contextlib import closing
from email.utils import formatdate
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from ledger.access.keys import revoke_key
from ledger.retry.policies import POLICIES
from onceward_client import Client, FixRequestError, HmacSha256, NewKeyError, ReconcileError, SameKeyError
from onceward_client.retries import RETRY_SECONDS_MAX, TIMEOUT_SECONDS_MAX
from tests.fakes.provider import hold, refuse
from tests.fakes.samples import payload
from tests.harness.servers import free_port

EMAIL = payload("resend")


class Hop(BaseHTTPRequestHandler):
    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        (self.server.script.popleft() if self.server.script else self.server.default)(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve  # noqa: N815

    def ask_gateway(self):
        with closing(http.client.HTTPConnection(self.server.gateway)) as connection:
            connection.request(self.command, self.path, self.body, dict(self.headers))
            response = connection.getresponse()
            return response.status, dict(response.headers), response.read()

    def answer(self, status, headers, body):
        self.send_response_only(status)
        # One request a connection, so that a reply cut short ends at once.
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def forward(hop):
    hop.answer(*hop.ask_gateway())


def lose_reply(hop):
    hop.ask_gateway()


def cut_reply(hop):
    status, headers, body = hop.ask_gateway()
    hop.answer(status, headers, body[:5])


def replace_reply(hop):
    hop.ask_gateway()
    page(502)(hop)


def page(status, headers=None, body=b"<html>Proxy</html>"):
    return lambda hop: hop.answer(status, headers or {}, body)


@pytest.fixture
def proxy(live):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hop) as server:
        server.gateway, server.url = live.url.removeprefix("http://"), f"http://127.0.0.1:{server.server_port}"
        server.seen, server.script, server.default = [], deque(), forward
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The client's clock. Sleeping moves it on at once; `suspended` moves the wall clock alone."""
    began = time.time()
    clock = SimpleNamespace(pauses=[], suspended=0)
    clock.sleep = clock.pauses.append
    clock.monotonic = lambda: sum(clock.pauses)
    clock.time = lambda: began + sum(clock.pauses) + clock.suspended
    for module in ("retries", "transport"):
        monkeypatch.setattr(f"onceward_client.{module}.time", clock)
    return clock


@pytest.fixture
def app(live, provider):
    return live.new_app(provider.url).with_key(kind="hmac-sha256")


def connect(url, app, **options):
    return Client(url, HmacSha256(app.key_id, app.secret), **options)


@pytest.fixture
def client(proxy, app):
    with connect(proxy.url, app) as client:
        yield client


@pytest.mark.parametrize("fault", [lose_reply, cut_reply, replace_reply])
class TestALostReply:
    def test_is_not_retried_unasked(self, client, proxy, fault):
        proxy.script.append(fault)
        with pytest.raises(SameKeyError) as caught:
            client.send("resend", EMAIL, key="k")
        assert (caught.value.in_doubt, len(proxy.seen)) == (True, 1)
        assert client.operation_by_key("resend", "k").state == "succeeded"

    def test_is_retried_into_a_replay(self, client, proxy, provider, fault):
        proxy.script.extend([fault, fault])
        assert client.send("resend", EMAIL, key="k", retry_for=60).replayed
        assert (len(proxy.seen), provider.count) == (3, 1)

    def test_is_never_retried_without_a_key(self, client, proxy, provider, fault):
        proxy.script.append(fault)
        with pytest.raises(ReconcileError):
            client.send("resend", EMAIL, key=None, retry_for=60)
        assert (len(proxy.seen), provider.count) == (1, 1)

    def test_is_harmless_for_a_read(self, app, proxy, fault):
        proxy.script.append(fault)
        assert connect(proxy.url, app, retry_for=60).usage().used == 0


def test_a_timeout_is_a_lost_reply(app, proxy, release):
    proxy.default = lambda hop: release.wait()
    with pytest.raises(ReconcileError, match="reply_lost"):
        connect(proxy.url, app, timeout=0.1).send("resend", EMAIL, key=None)


def test_no_connection_is_safe_to_retry_even_without_a_key(app, clock):
    with pytest.raises(SameKeyError, match="gateway_unreachable") as caught:
        connect(f"http://127.0.0.1:{free_port()}", app).send("resend", EMAIL, key=None, retry_for=5)
    assert (caught.value.status, caught.value.in_doubt) == (None, False)
    assert len(clock.pauses) > 1


def test_a_retry_has_the_same_key_and_bytes_and_a_new_timestamp(client, proxy, clock):
    message = dict(EMAIL)

    def change_payload_and_throttle(hop):
        message["text"] = "Changed"
        page(503, {"Retry-After": "20"})(hop)

    proxy.script.append(change_payload_and_throttle)
    assert not client.send("resend", message, key="k", retry_for=60).replayed
    first, second = proxy.seen
    assert (first.body, first.headers["X-GM-Idempotency-Key"]) == (second.body, second.headers["X-GM-Idempotency-Key"])
    assert int(second.headers["X-GM-Timestamp"]) - int(first.headers["X-GM-Timestamp"]) >= 20
    assert 20 < clock.pauses[0] < 21


@pytest.mark.parametrize("as_date", [False, True])
def test_a_retry_after_beyond_the_budget_raises_at_once(client, proxy, clock, as_date):
    proxy.default = page(429, {"Retry-After": formatdate(time.time() + 3600, usegmt=True) if as_date else "3600"})
    with pytest.raises(SameKeyError) as caught:
        client.send("resend", EMAIL, key="k", retry_for=60)
    assert caught.value.retry_after == pytest.approx(3600, abs=30)
    assert (len(proxy.seen), clock.pauses) == (1, [])


@pytest.mark.parametrize("retry_after", ["0", "soon", "-1", "Mon, 01 Jan 99999 00:00:00 GMT"])
def test_pauses_grow_and_vary_within_the_budget(client, proxy, clock, retry_after):
    proxy.default = page(503, {"Retry-After": retry_after})
    with pytest.raises(SameKeyError):
        client.send("resend", EMAIL, key="k", retry_for=60)
    assert 59 < sum(clock.pauses) <= 60
    assert clock.pauses[0] <= 0.25 < 5 <= max(clock.pauses) <= 10
    assert len(set(clock.pauses)) == len(clock.pauses) < 30


def test_no_try_follows_a_long_suspension(client, proxy, clock):
    proxy.default = lose_reply
    clock.sleep = lambda _: setattr(clock, "suspended", 3600)
    with pytest.raises(SameKeyError):
        client.send("resend", EMAIL, key="k", retry_for=60)
    assert len(proxy.seen) == 1


def test_the_limits_fit_inside_the_gateways_retention():
    shortest_ms = min(POLICIES[kind].failure_retention_ms for kind in ("email", "sms"))
    assert shortest_ms > (RETRY_SECONDS_MAX + TIMEOUT_SECONDS_MAX) * 1000


@pytest.mark.parametrize("seconds", [-1, 601, float("inf"), float("nan")])
def test_times_beyond_the_limits_are_refused(app, client, proxy, seconds):
    with pytest.raises(ValueError, match="retry_for"):
        client.send("resend", EMAIL, key="k", retry_for=seconds)
    with pytest.raises(ValueError, match="timeout"):
        connect(proxy.url, app, timeout=seconds)
    assert proxy.seen == []


def revoking(app):
    def behave(hop):
        revoke_key(app.gateway.store, app.actor, app.key_id)
        forward(hop)

    return behave


def test_a_refusal_after_a_lost_reply_must_be_reconciled(app, client, proxy, provider):
    proxy.script.extend([lose_reply, page(429), revoking(app)])
    with pytest.raises(ReconcileError) as caught:
        client.send("resend", EMAIL, key="k", retry_for=60)
    assert (caught.value.code, caught.value.in_doubt, provider.count) == ("unauthenticated", True, 1)


def test_a_refusal_after_seeing_the_send_run_keeps_its_id(app, client, proxy, provider, release):
    provider.script(hold(release))
    running = client.send("resend", EMAIL, key="k", respond_async=True)
    proxy.script.extend([forward, revoking(app)])
    with pytest.raises(ReconcileError) as caught:
        client.send("resend", EMAIL, key="k", retry_for=60)
    assert caught.value.operation_id == running.operation_id


def test_a_refusal_after_a_storage_failure_must_be_reconciled(app, client, proxy):
    unavailable = b'{"code": "temporarily_unavailable", "message": "", "retry": "same_key"}'
    proxy.script.extend([page(503, body=unavailable), revoking(app)])
    with pytest.raises(ReconcileError, match="earlier try"):
        client.send("resend", EMAIL, key="k", retry_for=60)


def test_a_refusal_with_no_earlier_doubt_stays_a_refusal(app, client, proxy):
    proxy.script.extend([page(429), revoking(app)])
    with pytest.raises(FixRequestError, match="unauthenticated"):
        client.send("resend", EMAIL, key="k", retry_for=60)


def test_a_replayed_failure_ends_the_doubt(client, proxy, provider):
    provider.script(refuse)
    proxy.script.append(lose_reply)
    with pytest.raises(NewKeyError) as caught:
        client.send("twilio", payload("twilio"), key="k", retry_for=60)
    assert (caught.value.in_doubt, provider.count) == (False, 1)


@pytest.mark.parametrize(
    ("reply", "with_key", "without_key"),
    [
        (page(200), SameKeyError, ReconcileError),
        (page(200, body=b"{}"), SameKeyError, ReconcileError),
        (page(403), FixRequestError, FixRequestError),
        (page(408), SameKeyError, ReconcileError),
        (page(429), SameKeyError, SameKeyError),
        (page(502, {"Operation-Id": "kept-by-the-proxy"}), SameKeyError, ReconcileError),
        (page(409, body=b'{"code": "c", "message": "m", "retry": "novel"}'), ReconcileError, ReconcileError),
    ],
)
def test_a_strange_reply_gets_safe_advice(client, proxy, reply, with_key, without_key):
    proxy.default = reply
    for key, expected in (("k", with_key), (None, without_key)):
        with pytest.raises(expected):
            client.send("twilio", payload("twilio"), key=key)


@pytest.mark.parametrize("status", [301, 303, 307, 308])
def test_a_redirect_is_not_followed(client, proxy, status):
    proxy.script.append(page(status, {"Location": f"{proxy.url}/send/resend"}))
    with pytest.raises(FixRequestError, match="redirects"):
        client.send("resend", EMAIL, key="k", retry_for=60)
    assert len(proxy.seen) == 1


def test_waiting_goes_on_through_an_outage(client, proxy):
    sent = client.send("resend", EMAIL, key="k")
    proxy.script.extend([page(502), lose_reply])
    assert client.wait_until_settled(sent.operation_id).state == "succeeded"


@pytest.mark.parametrize("prefix", ["/gateway/", "/a b/é", "/%7euser/%2f", "/100%", "/a/../b"])
def test_a_path_prefix_is_signed_as_sent(app, proxy, prefix):
    # The gateway has no such route, so the signature is checked here.
    proxy.default = page(404)
    with pytest.raises(FixRequestError):
        connect(proxy.url + prefix, app).capture_page(before="a b&é")
    [hop] = proxy.seen
    lines = ["onceward-v1", "GET", hop.path, hop.headers["X-GM-Timestamp"], app.key_id, "", "", sha256().hexdigest()]
    assert b64decode(hop.headers["X-GM-Signature"]) == hmac.digest(
        app.secret.encode(), "\n".join(lines).encode(), sha256
    )
    assert re.fullmatch(r"(/[^/]+)+/captures\?limit=20&before=a\+b%26%C3%A9", hop.path)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on PATH")
def test_an_untrusted_certificate_means_that_nothing_was_sent(app, proxy, provider, tmp_path, monkeypatch):
    pem = tmp_path / "proxy.pem"
    options = "req -x509 -newkey ed25519 -nodes -subj /CN=proxy -addext subjectAltName=IP:127.0.0.1 -keyout -"
    pem.write_bytes(subprocess.check_output(["openssl", *options.split()]))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    proxy.get_request = lambda: (context.wrap_socket(proxy.socket.accept()[0], server_side=True), None)
    url = proxy.url.replace("http:", "https:")
    with pytest.raises(SameKeyError, match="gateway_unreachable"):
        connect(url, app).send("resend", EMAIL, key=None)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    connect(url, app).send("resend", EMAIL, key=None)
    assert provider.count == 1
