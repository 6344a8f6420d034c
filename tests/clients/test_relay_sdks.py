"""The official SDKs of Stripe, Square and Cloudflare, unmodified, through a running gateway."""

import io
import json

import cloudflare
import pytest
import square
import stripe
from square.core.api_error import ApiError as SquareError

from tests.fakes.provider import answer
from tests.workers.providers.relays.support import CREDENTIALS

JSON = {"Content-Type": "application/json"}
PAYMENT = {"source_id": "cnon:card", "amount_money": {"amount": 1900, "currency": "EUR"}, "idempotency_key": "order-1"}


def reply(document, status=200):
    return answer(status, json.dumps(document).encode(), JSON)


def hang_up(exchange):
    exchange.close_connection = True


@pytest.fixture
def app(live, provider):
    app, names = live.new_app(), ("stripe", "square", "cloudflare")
    for name in names:
        app.set_provider(name, provider.url, credentials=CREDENTIALS[name])
    return app.with_key(allow=[f"relay:{name}" for name in names])


@pytest.fixture
def stripe_url(app):
    return f"{app.gateway.url}/relay/stripe"


@pytest.fixture
def stripe_client(app, stripe_url):
    return stripe.StripeClient(
        app.secret, base_addresses=dict.fromkeys(("api", "files", "connect", "meter_events"), stripe_url)
    )


@pytest.fixture
def square_client(app):
    return square.Square(token=app.secret, base_url=f"{app.gateway.url}/relay/square")


@pytest.fixture
def cloudflare_client(app):
    with cloudflare.Cloudflare(
        api_token=app.secret, base_url=f"{app.gateway.url}/relay/cloudflare/client/v4"
    ) as client:
        yield client


def test_stripe_v2_takes_json_and_a_key(stripe_client, provider):
    provider.script(reply({"object": "v2.billing.meter_event", "identifier": "e-1"}))
    event = {"event_name": "calls", "payload": {"value": "1"}}

    assert stripe_client.v2.billing.meter_events.create(event, {"idempotency_key": "k"}).identifier == "e-1"
    [sent] = provider.requests
    assert (sent.path, json.loads(sent.body), sent.headers["idempotency-key"]) == (
        "/v2/billing/meter_events",
        event,
        "k",
    )
    assert sent.headers["stripe-version"] == stripe.api_version


def test_stripe_uploads_and_downloads_files(stripe_client, provider):
    provider.script(
        reply({"object": "file", "id": "file_1"}), answer(200, b"%PDF\xff", {"Content-Type": "application/pdf"})
    )

    assert (
        stripe_client.v1.files.create({"file": io.BytesIO(b"\x00\xff"), "purpose": "dispute_evidence"}).id == "file_1"
    )
    assert stripe_client.v1.quotes.pdf("qt_1").io.read() == b"%PDF\xff"
    assert b"\r\n\x00\xff\r\n" in provider.requests[0].body


@pytest.mark.parametrize("failure", [hang_up, reply({"error": {"type": "api_error"}}, 500)], ids=["lost", "5xx"])
def test_stripes_default_retries_stop_when_the_outcome_is_unknown(app, stripe_url, provider, monkeypatch, failure):
    monkeypatch.setattr(stripe, "api_base", stripe_url)
    provider.default = failure

    with pytest.raises(stripe.APIError) as raised:
        stripe.Customer.create(api_key=app.secret)
    assert (stripe.max_network_retries, provider.count, app.used) == (2, 1, 1)
    assert raised.value.http_status == (502 if failure is hang_up else 500)


def test_square_pays_and_raises_its_own_errors(square_client, provider):
    declined = {"errors": [{"category": "PAYMENT_METHOD_ERROR", "code": "CARD_DECLINED"}]}
    provider.script(reply({"payment": {"id": "p-1"}}), reply(declined, 402))

    assert square_client.payments.create(**PAYMENT).payment.id == "p-1"
    with pytest.raises(SquareError) as raised:
        square_client.payments.create(**PAYMENT)
    assert (raised.value.status_code, raised.value.errors[0].code) == (402, "CARD_DECLINED")
    assert json.loads(provider.requests[0].body) == PAYMENT
    assert "square-version" in provider.requests[0].headers


def test_square_uploads_a_file(square_client, provider):
    provider.script(reply({"evidence": {"id": "e-1"}}))

    made = square_client.disputes.create_evidence_file("d-1", request={"idempotency_key": "k"}, image_file=b"\x00\xff")
    assert (made.evidence.id, b"\r\n\x00\xff\r\n" in provider.requests[0].body) == ("e-1", True)


def test_squares_default_retries_repeat_its_key_so_a_lost_reply_pays_once(app, square_client, provider):
    payments = {}

    def pay(exchange):
        payment = payments.setdefault(json.loads(exchange.received.body)["idempotency_key"], f"p-{provider.count}")
        (hang_up if provider.count == 1 else reply({"payment": {"id": payment}}))(exchange)

    provider.default = pay

    assert square_client.payments.create(**PAYMENT).payment.id == "p-1"
    assert (payments, app.used) == ({"order-1": "p-1"}, 2)


@pytest.mark.parametrize(("options", "requests"), [({}, 3), ({"max_retries": 0}, 1)])
def test_without_a_key_only_max_retries_stops_square_from_acting_again(square_client, provider, options, requests):
    provider.default = hang_up

    with pytest.raises(SquareError) as raised:
        square_client.customers.create(given_name="Ada", request_options=options)
    assert (raised.value.body["code"], provider.count) == ("relay_indeterminate", requests)


def test_cloudflare_keeps_arguments_that_are_headers_and_raises_its_own_errors(cloudflare_client, provider):
    refusal = {"success": False, "errors": [{"code": 10006, "message": "No such bucket"}]}
    provider.script(reply({"success": True, "result": {"name": "receipts"}}), reply(refusal, 404))
    buckets = cloudflare_client.r2.buckets

    assert buckets.create(account_id="a", name="receipts", cf_r2_jurisdiction="eu").name == "receipts"
    with pytest.raises(cloudflare.NotFoundError, match="No such bucket"):
        buckets.get("drafts", account_id="a")
    sent = provider.requests[0]
    assert (sent.path, sent.headers["cf-r2-jurisdiction"]) == ("/client/v4/accounts/a/r2/buckets", "eu")


@pytest.mark.parametrize("failure", [hang_up, reply({"success": False}, 503)], ids=["lost", "5xx"])
def test_cloudflares_default_retries_stop_when_the_outcome_is_unknown(app, cloudflare_client, provider, failure):
    provider.default = failure

    with pytest.raises(cloudflare.InternalServerError):
        cloudflare_client.cache.purge(zone_id="z", purge_everything=True)
    assert (cloudflare_client.max_retries, provider.count, app.used) == (2, 1, 1)
