"""The hosts, paths and key limits of the relays that pass HTTP on."""

import pytest
from urllib3 import encode_multipart_formdata

from schemas.errors import ApiError
from schemas.messages import json_reply
from tests.workers.providers.relays.support import build, forward


def grant_token(request):
    return json_reply(200, {"access_token": "dummy", "expires_in": 3600})


@pytest.mark.parametrize(
    ("name", "environment", "route", "origin"),
    [
        ("stripe", "production", "POST /v1/charges", "https://api.stripe.com"),
        ("stripe", "staging", "POST /v2/core/accounts", "https://api.stripe.com"),
        ("stripe", "production", "POST /v1/files", "https://files.stripe.com"),
        ("stripe", "production", "GET /v1/files", "https://api.stripe.com"),
        ("stripe", "production", "GET /v1/quotes/qt_1/pdf", "https://files.stripe.com"),
        ("square", "production", "POST /v2/payments", "https://connect.squareup.com"),
        ("square", "staging", "POST /v2/payments", "https://connect.squareupsandbox.com"),
        ("paypal", "production", "POST /v2/checkout/orders", "https://api-m.paypal.com"),
        ("paypal", "development", "POST /v2/checkout/orders", "https://api-m.sandbox.paypal.com"),
        ("cloudflare", "staging", "GET /zones", "https://api.cloudflare.com/client/v4"),
        ("cloudflare", "production", "GET /client/v4/zones", "https://api.cloudflare.com"),
    ],
)
def test_the_host_follows_the_environment_and_the_route(name, environment, route, origin):
    method, path = route.split()

    assert build(name, forward(path, method=method), environment, ask=grant_token).url == origin + path


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("stripe", "/oauth/token"),
        ("stripe", "/v2/billing/meter_event_stream"),
        ("square", "/oauth2/token"),
        ("paypal", "/v1/oauth2/token"),
        ("paypal", "/v1/%6FAuth2/token"),
        ("paypal", "/signin"),
    ],
)
def test_paths_that_the_gateways_credential_does_not_serve_are_refused(name, path):
    with pytest.raises(ApiError, match=r"^path: "):
        build(name, forward(path))


@pytest.mark.parametrize(
    ("route", "longest"),
    [
        *[(route, 45) for route in ("payments", "payments/cancel", "%70ayments", "refunds", "cards", "team-members")],
        *[(route, 45) for route in ("disputes/1/evidence-text", "webhooks/subscriptions/1/signature-key")],
        *[(route, 45) for route in ("orders/custom-attribute-definitions", "bookings/1/custom-attributes/size")],
        ("terminals/checkouts", 64),
        *[(route, 128) for route in ("catalog/object", "invoices/1/publish", "inventory/changes/batch-create")],
        *[(route, 128) for route in ("devices/codes", "gift-cards", "labor/shifts", "loyalty/rewards", "vendors/1")],
        *[
            (route, 192)
            for route in ("orders", "orders/1/pay", "online-checkout/payment-links", "locations/1/checkouts")
        ],
        *[(route, 255) for route in ("bookings", "customers", "orders/clone", "inventory/adjustments/update")],
    ],
)
def test_squares_longest_key_depends_on_the_operation(route, longest):
    fitting = forward(f"/v2/{route}", {"idempotency_key": "k" * longest})

    assert build("square", fitting).body == fitting.body
    with pytest.raises(ApiError, match=f"1 to {longest} characters"):
        build("square", forward(f"/v2/{route}", {"idempotency_key": "k" * (longest + 1)}))


@pytest.mark.parametrize("file_name", [None, "blob"])
def test_squares_key_is_checked_inside_an_upload(file_name):
    def upload(key, cut=None):
        parts = {"request": (file_name, f'{{"idempotency_key": "{key}"}}', "application/json"), "file": ("a", b"\xff")}
        body, content_type = encode_multipart_formdata(parts)
        return forward("/v2/catalog/images", headers={"content-type": content_type}, body=body[:cut])

    fitting = upload("k" * 128)
    assert build("square", fitting).body == fitting.body
    with pytest.raises(ApiError, match="1 to 128 characters"):
        build("square", upload("k" * 129))
    with pytest.raises(ApiError, match="cut short"):
        build("square", upload("k", cut=-20))


def test_paypal_takes_a_longer_key_outside_orders():
    headers = {"paypal-request-id": "k" * 109}

    assert (
        headers.items()
        <= build("paypal", forward("/v1/payments/payouts", headers=headers), ask=grant_token).headers.items()
    )
    with pytest.raises(ApiError, match="1 to 108"):
        build("paypal", forward("/v2/checkout/orders", headers=headers))
