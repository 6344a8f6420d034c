"""`keyed_stripe`, seen from the server that the SDK calls."""

import asyncio

import pytest
import stripe

from onceward_client import KeyScopeError, idempotency_key, keyed_stripe
from tests.fakes.provider import answer, lose_reply


@pytest.fixture
def connect(provider):
    provider.default = answer(200, b"{}")

    def connect(http_client):
        options = {"base_addresses": {"api": provider.url}, "max_network_retries": 1}
        return stripe.StripeClient("dummy", http_client=keyed_stripe(http_client), **options).v1.customers

    return connect


def keys(provider):
    return [received.headers.get("idempotency-key") for received in provider.requests]


def test_the_key_skips_reads_covers_retries_and_goes_to_one_write(provider, connect):
    customers = connect(stripe.RequestsClient())
    provider.script(provider.default, lose_reply)

    with idempotency_key("k"):
        customers.retrieve("cus_1")
        customers.create()
        with pytest.raises(KeyScopeError):
            customers.create()
    assert keys(provider) == [None, "k", "k"]


def test_a_write_needs_a_block_and_none_leaves_the_sdks_key(provider, connect):
    customers = connect(stripe.RequestsClient())

    with pytest.raises(KeyScopeError):
        customers.create()
    with idempotency_key(None):
        customers.create(options={"idempotency_key": "own"})
    assert keys(provider) == ["own"]


def test_an_async_call_takes_the_key(provider, connect):
    async def create():
        http_client = stripe.HTTPXClient()
        with idempotency_key("k"):
            await connect(http_client).create_async()
        await http_client.close_async()

    asyncio.run(create())
    assert keys(provider) == ["k"]
