import gzip
import socket
import ssl
import subprocess

import pytest

from schemas.limits import REPLY_BYTES_MAX
from schemas.messages import Request
from tests.fakes import provider as fake
from tests.harness.servers import eventually, free_port
from workers.outbound import client as outbound
from workers.outbound.client import HttpClient, NoReplyError, NotSentError, ReplyTooLargeError

CLIENT = HttpClient()


def post(url, timeout=5):
    return CLIENT.exchange(Request("POST", f"{url}/emails", {}, b"{}"), timeout)


@pytest.fixture
def secure(tmp_path):
    """A fake behind TLS, with a certificate that nobody trusts yet."""
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=fake -keyout key -out cert -addext"
    subprocess.run([*certify.split(), "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    server = fake.FakeProvider()
    server.socket, server.url = (
        context.wrap_socket(server.socket, server_side=True),
        server.url.replace("http", "https"),
    )
    with server:
        yield server
    outbound._tls_context.cache_clear()


def test_failures_before_the_first_byte_are_not_sent(secure):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        cases = {
            f"http://127.0.0.1:{free_port()}": "connect_failed",
            f"https://127.0.0.1:{mute.getsockname()[1]}": "connect_timeout",
            secure.url: "tls_failed",
        }
        for url, reason in cases.items():
            with pytest.raises(NotSentError, match=reason):
                post(url, timeout=1)
    assert secure.count == 0


def test_tls_checks_the_name_and_keeps_the_deadline(secure, tmp_path):
    outbound._tls_context().load_verify_locations(tmp_path / "cert")
    secure.script(fake.answer(200, b"fine"), fake.drip)

    assert post(secure.url).body == b"fine"
    with pytest.raises(NoReplyError, match="timeout"):
        post(secure.url, timeout=0.5)
    with pytest.raises(NotSentError, match="tls_failed"):
        post(secure.url.replace("127.0.0.1", "localhost"))
    assert secure.count == 2


def test_a_connection_is_reused_unless_the_server_has_closed_it(provider):
    ports = []

    def reply(exchange):
        ports.append(exchange.client_address[1])
        exchange.answer(200, b"fine", {})
        exchange.close_connection = len(ports) == 2

    provider.default = reply
    post(provider.url), post(provider.url)
    eventually(lambda: not provider._connections)

    assert post(provider.url).body == b"fine"
    assert ports[0] == ports[1] != ports[2]


def test_a_reply_shorter_than_its_length_is_no_reply(provider):
    def cut_short(exchange):
        exchange.answer(200, b'{"id"', {"Content-Length": 50})
        exchange.close_connection = True

    provider.script(cut_short)
    with pytest.raises(NoReplyError, match="connection_lost"):
        post(provider.url)


def test_a_compressed_reply_is_expanded_up_to_the_limit(provider):
    compressed = {"Content-Encoding": "gzip"}
    provider.script(*(fake.answer(200, gzip.compress(bytes(size)), compressed) for size in (10, REPLY_BYTES_MAX + 1)))

    assert post(provider.url).body == bytes(10)
    with pytest.raises(ReplyTooLargeError):
        post(provider.url)


def test_the_suite_refuses_addresses_outside_loopback():
    from tests.harness.guard.sitecustomize import refuse_the_outside

    with pytest.raises(PermissionError):
        refuse_the_outside("socket.connect", (None, ("192.0.2.1", 443)))
    with pytest.raises(PermissionError):
        refuse_the_outside("socket.getaddrinfo", ("api.example.com", 443))


def test_an_interim_reply_is_not_taken_for_the_reply(provider):
    def hint_first(exchange):
        exchange.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n")
        exchange.answer(201, b"real", {})

    provider.script(hint_first)

    assert (post(provider.url).status, provider.requests[0].headers["host"]) == (
        201,
        provider.url.removeprefix("http://"),
    )


def test_a_dead_address_leaves_time_for_the_next(provider, monkeypatch):
    monkeypatch.setattr(outbound, "resolve", lambda host, port: ["127.0.0.2", "127.0.0.1"])
    provider.script(fake.answer(200))

    assert post(provider.url.replace("127.0.0.1", "two-addresses.test")).status == 200
