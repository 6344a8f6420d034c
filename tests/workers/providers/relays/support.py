"""Relays' dummy credentials, and their requests as values. Nothing here sends one."""

import json

from schemas.accounts import Account
from schemas.messages import Forward
from workers.providers.relays import RELAYS

CREDENTIALS = {
    "stripe": {"api_key": "sk_test_dummy_stripe_key"},
    "square": {"access_token": "dummy-square-token"},
    "paypal": {"client_id": "dummy-paypal-id", "client_secret": "dummy-paypal-secret"},
    "cloudflare": {"api_token": "dummy-cloudflare-token"},
    "aws": {
        "access_key_id": "AKIDDUMMYRELAYKEY",
        "secret_access_key": "dummy-aws-secret",
        "session_token": "dummy+aws/session+token==",
        "region": "eu-west-1",
    },
}


def forward(path, document=None, method="POST", headers=None, body=b""):
    return Forward(method, path, "", headers or {}, body if document is None else json.dumps(document).encode())


def build(name, wanted, environment="production", base_url=None, ask=None, **credentials):
    RELAYS[name].validate(wanted)
    return RELAYS[name].build(wanted, Account(CREDENTIALS[name] | credentials, base_url), environment, ask)
