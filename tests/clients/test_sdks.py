"""The providers' official SDKs, unmodified and with their default retries, against a running gateway."""

import asyncio
import json
from contextlib import ExitStack
from contextvars import copy_context
from threading import Thread

import postmark
import postmark.sync
import pytest
import resend
import telnyx
import twilio.rest
from postmark import exceptions as postmark_errors
from twilio.base.exceptions import TwilioRestException
from twilio.http.async_http_client import AsyncTwilioHttpClient

from onceward_client import HmacSha256, KeyScopeError, idempotency_key, keyed_postmark, keyed_twilio
from onceward_client.messages import Request
from onceward_client.transport import Transport
from tests.fakes.provider import lose_reply, refuse, server_error
from tests.fakes.samples import payload
from tests.harness.callers import at_once

NAMES = ("resend", "postmark", "twilio", "telnyx")
SMS = {"from_": "+15005550006", "to": "+12025550123"}
each_sdk = pytest.mark.parametrize("name", NAMES)
each_keyed_sdk = pytest.mark.parametrize("name", ["postmark", "twilio"])

REFUSED = {
    "resend": resend.exceptions.ValidationError,
    "postmark": postmark_errors.InactiveRecipientException,
    "twilio": TwilioRestException,
    "telnyx": telnyx.BadRequestError,
}
INVALID = REFUSED | {"postmark": postmark_errors.ValidationException}
UNAUTHENTICATED = {
    "resend": resend.exceptions.MissingApiKeyError,
    "postmark": postmark_errors.InvalidAPIKeyException,
    "twilio": TwilioRestException,
    "telnyx": telnyx.AuthenticationError,
}
ANY_ERROR = (resend.exceptions.ResendError, postmark_errors.PostmarkAPIException, TwilioRestException, telnyx.APIError)


@pytest.fixture
def app(live, provider):
    return live.new_app(provider.url)


def twilio_client(app, http_client=None):
    # An edge or a region from the environment would rewrite the host.
    client = twilio.rest.Client("AC-any", app.secret, http_client=http_client, environment={"NO_EDGE": "1"})
    client.api.base_url = f"{app.gateway.url}/sdk/twilio"
    return keyed_twilio(client)


@pytest.fixture
def connect(monkeypatch):
    """Gives `send(key, text)`, which returns the message id. A key of `...` opens no block."""

    def connect(app, name):
        url = f"{app.gateway.url}/sdk/{name}"
        if name == "resend":
            monkeypatch.setattr(resend, "api_url", url)
            monkeypatch.setattr(resend, "api_key", app.secret)
            return lambda key, text="Hello": resend.Emails.send(payload(name, text), {"idempotency_key": key})["id"]
        if name == "telnyx":
            client = stack.enter_context(telnyx.Telnyx(api_key=app.secret, base_url=f"{url}/v2"))
            sms = SMS | {"from_": payload(name)["from"]}
            return lambda key, text="Hello": (
                client.messages.send(**sms, text=text, idempotency_key=key or telnyx.omit).data.id
            )
        if name == "twilio":
            client = twilio_client(app)
            stack.enter_context(client.http_client.session)
            return in_block(lambda text: client.messages.create(**SMS, body=text).sid)
        client = stack.enter_context(keyed_postmark(postmark.sync.ServerClient(app.secret, base_url=url)))
        return in_block(lambda text: client.outbound.send(payload(name, text)).message_id)

    with ExitStack() as stack:
        yield connect


def in_block(send):
    def keyed(key, text="Hello"):
        if key is ...:
            return send(text)
        with idempotency_key(key):
            return send(text)

    return keyed


def told(error):
    """Everything that the exception keeps of the answer, as text."""
    return f"{error} {getattr(error, 'headers', '')} {getattr(error, 'details', '')}"


@each_sdk
def test_a_send_is_made_once_and_then_replayed(app, provider, connect, name):
    send = connect(app, name)

    assert [send("k"), send("k")] == [provider.requests[0].message_id] * 2
    assert (provider.count, app.used) == (1, 1)
    assert app.secret not in repr(provider.requests)


@each_sdk
def test_the_sdk_and_the_plain_route_share_an_operation_in_either_order(app, provider, connect, name):
    send = connect(app, name)
    message_id = send("sdk-first")
    repeat, first = app.send(name, "sdk-first"), app.send(name, "plain-first")

    assert (repeat.replayed, message_id.encode() in repeat.body) == (True, True)
    assert send("plain-first").encode() in first.body
    assert provider.count == 2


def test_a_postmark_template_is_one_operation_on_both_routes(app, provider):
    email = {"From": "shop@example.com", "To": "ada@example.com", "TemplateAlias": "receipt", "TemplateModel": {}}
    first = app.send("postmark", body=email)
    client = keyed_postmark(postmark.sync.ServerClient(app.secret, base_url=f"{app.gateway.url}/sdk/postmark"))

    with client, idempotency_key("k"):
        assert client.outbound.send_with_template(email).message_id == first.json["message_id"]
    assert [received.path for received in provider.requests] == ["/email/withTemplate"]


@each_sdk
def test_a_capture_reads_as_a_native_success(app, provider, connect, name):
    staging = app.with_key("staging")
    message_id = connect(staging, name)("k")

    assert [capture["message_id"] for capture in staging.get("/captures").json["captures"]] == [message_id]
    assert provider.count == 0


@each_sdk
def test_a_refusal_raises_the_sdks_own_exception_each_time(app, provider, connect, name):
    provider.script(refuse)
    send = connect(app, name)

    for _ in range(2):
        with pytest.raises(REFUSED[name], match="The recipient is not valid"):
            send("k")
    assert provider.count == 1


@each_sdk
def test_the_gateways_refusals_raise_the_matching_exceptions(app, provider, connect, name):
    with pytest.raises(INVALID[name], match="Give ") as invalid:
        connect(app, name)("k", "")
    app.secret = "ow_wrong"
    with pytest.raises(UNAUTHENTICATED[name]) as unauthenticated:
        connect(app, name)("k")

    assert "invalid_request" in told(invalid.value)
    assert "unauthenticated" in told(unauthenticated.value)
    assert provider.count == 0


@each_sdk
@pytest.mark.parametrize("key", ["k", None])
@pytest.mark.parametrize("fault", [lose_reply, server_error])
def test_an_unknown_outcome_makes_one_provider_request(app, provider, connect, name, key, fault):
    provider.script(fault)
    with pytest.raises(ANY_ERROR, match="may or may not have acted") as raised:
        connect(app, name)(key)

    assert all(fact in told(raised.value) for fact in ("_send_indeterminate", "reconcile", "unknown", "operation"))
    assert (provider.count, app.used) == (1, 1)


def test_a_batch_is_refused_in_words_that_the_sdk_shows(app, provider, connect):
    connect(app, "resend")

    with pytest.raises(resend.exceptions.ResendError, match="only single sends") as raised:
        resend.Batch.send([payload("resend")])
    assert (raised.value.code, raised.value.error_type, provider.count) == (404, "not_found", 0)


def test_a_signed_request_needs_no_provider_credential(app, provider):
    issued = app.with_key(kind="hmac-sha256")
    transport = Transport(app.gateway.url, HmacSha256(issued.key_id, issued.secret), timeout=30, retry_for=0)
    request = Request("POST", "/sdk/postmark/email", "k", body=json.dumps(payload("postmark")).encode())

    assert transport.exchange(request).document["MessageID"] == provider.requests[0].message_id


@each_keyed_sdk
def test_a_blocks_key_goes_to_one_send_only(app, provider, connect, name):
    send = connect(app, name)

    with idempotency_key("k"):
        send(...)
        with pytest.raises(KeyScopeError, match="earlier send"):
            send(...)
        send("inner")
    with pytest.raises(KeyScopeError, match="inside"):
        send(...)
    assert provider.count == 2


@each_keyed_sdk
def test_threads_that_share_a_client_keep_their_own_keys(app, provider, connect, name):
    send = connect(app, name)
    message_ids = at_once(6, lambda number: send(f"k{number}", f"Text {number}"))

    for number, message_id in enumerate(message_ids):
        assert message_id.encode() in app.send(name, f"k{number}", f"Text {number}").body
    assert provider.count == 6


def test_a_thread_has_the_key_only_if_it_is_handed_the_context(app, provider, connect):
    send = connect(app, "twilio")

    with idempotency_key("k"):
        with pytest.raises(KeyScopeError):
            at_once(1, lambda _: send(...))
        thread = Thread(target=copy_context().run, args=(send, ...))
        thread.start()
        thread.join()
    assert (app.send("twilio").replayed, provider.count) == (True, 1)


@each_keyed_sdk
def test_tasks_keep_their_own_keys_and_cannot_share_one(app, provider, name):
    async def main():
        url = f"{app.gateway.url}/sdk/postmark"
        async with postmark.ServerClient(app.secret, base_url=url) as mail, AsyncTwilioHttpClient() as http:
            mail, sms = keyed_postmark(mail), twilio_client(app, http)

            def send(text):
                if name == "twilio":
                    return sms.messages.create_async(**SMS, body=text)
                return mail.outbound.send(payload(name, text))

            async def send_in_block(text):
                with idempotency_key(text):
                    await asyncio.sleep(0)
                    await send(text)

            await asyncio.gather(*map(send_in_block, "abc"))
            with idempotency_key("d"):
                return await asyncio.gather(send("d"), send("e"), return_exceptions=True)

    assert isinstance(asyncio.run(main())[1], KeyScopeError)
    assert [app.send(name, text, text).replayed for text in "abcd"] == [True] * 4
    assert provider.count == 4


def test_postmarks_own_retries_repeat_the_key(provider):
    provider.script(server_error)

    with keyed_postmark(postmark.sync.ServerClient("dummy", base_url=provider.url)) as client, idempotency_key("k"):
        client.outbound.send(payload("postmark"))
    assert [received.headers["idempotency-key"] for received in provider.requests] == ["k", "k"]


@pytest.mark.parametrize("key", ["", " k", "k\n", "clé"])
def test_a_key_that_sdks_would_mangle_is_refused(key):
    with pytest.raises(ValueError, match="printable ASCII"), idempotency_key(key):
        pass
