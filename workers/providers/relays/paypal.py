"""PayPal's REST APIs."""

import re
from urllib.parse import unquote

from schemas.accounts import Account
from schemas.errors import invalid_field
from schemas.messages import Forward, Reply, Request
from schemas.names import PRODUCTION
from schemas.providers.relays import PayPalCredentials
from workers.providers.base import Ask
from workers.providers.relays.base import Relay, check_key_header
from workers.providers.relays.paypal_tokens import Tokens


class PayPal(Relay):
    name = "paypal"
    title = "PayPal"
    credentials_schema = PayPalCredentials()
    request_headers = frozenset(
        {
            *("paypal-request-id", "prefer", "paypal-partner-attribution-id"),
            *("paypal-client-metadata-id", "paypal-mock-response"),
        }
    )
    account_headers = frozenset({"paypal-auth-assertion"})
    reply_headers = frozenset({"paypal-debug-id"})
    doubt_advice = (
        "If the request had a PayPal-Request-Id, repeat it with the same one soon (orders keep it for 6 hours, the "
        "vault for 3), and PayPal will not act twice. If not, check at PayPal first."
    )

    def __init__(self) -> None:
        self._tokens = Tokens()

    def validate(self, forward: Forward) -> None:
        if not re.match(r"/v[0-9]/", forward.path) or "oauth2" in unquote(forward.path).lower():
            raise invalid_field("path", "PayPal's paths begin with a version such as /v2/. OAuth is the gateway's job.")
        check_key_header(forward, "PayPal-Request-Id", 108 if forward.path.startswith("/v2/checkout/") else 1000)

    def build(self, forward: Forward, account: Account, environment: str, ask: Ask) -> Request:
        origin = account.base_url or f"https://api-m{'' if environment == PRODUCTION else '.sandbox'}.paypal.com"
        return forward.to(origin, {"authorization": self._tokens.authorization(origin, account, ask)})

    def read(self, forward: Forward, request: Request, reply: Reply) -> Reply:
        if reply.status == 401:
            self._tokens.drop(request.headers["authorization"])
        return super().read(forward, request, reply)
