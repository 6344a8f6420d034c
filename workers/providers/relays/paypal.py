"""PayPal, with an OAuth token that each worker keeps in memory and nowhere else."""

import json
import re
import threading
import time
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import unquote

from schemas.accounts import Account
from schemas.errors import invalid_field
from schemas.messages import Forward, Reply, Request
from schemas.names import PRODUCTION
from schemas.providers.relays import PayPalCredentials
from workers.providers.relays.base import Ask, NoCredentialError, Relay, check_key_header

RENEW_EARLY_SECONDS = 300
# After a failed renewal, the calls that queued behind it fail too, rather than each waiting out its own.
FAILURE_HOLDS_SECONDS = 1


@dataclass
class _Token:
    authorization: str | None = field(default=None, repr=False)
    good_until: float = 0
    renewing: threading.Lock = field(default_factory=threading.Lock)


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
        self._tokens: dict[tuple[str, str], _Token] = {}

    def validate(self, forward: Forward) -> None:
        if not re.match(r"/v[0-9]/", forward.path) or "oauth2" in unquote(forward.path).lower():
            raise invalid_field("path", "PayPal's paths begin with a version such as /v2/. OAuth is the gateway's job.")
        check_key_header(forward, "PayPal-Request-Id", 108 if forward.path.startswith("/v2/checkout/") else 1000)

    def build(self, forward: Forward, account: Account, environment: str, ask: Ask) -> Request:
        origin = account.base_url or f"https://api-m{'' if environment == PRODUCTION else '.sandbox'}.paypal.com"
        basic = b64encode("{client_id}:{client_secret}".format(**account.credentials).encode()).decode()
        token = self._tokens.setdefault((origin, basic), _Token())
        with token.renewing:
            if time.monotonic() >= token.good_until:
                _renew(token, origin, basic, ask)
            if token.authorization is None:
                raise NoCredentialError("no_oauth_token")
            return forward.to(origin, {"authorization": token.authorization})

    def read(self, forward: Forward, request: Request, reply: Reply) -> Reply:
        if reply.status == 401:
            for token in list(self._tokens.values()):
                if token.authorization == request.headers["authorization"]:
                    token.good_until = 0
        return super().read(forward, request, reply)


def _renew(token: _Token, origin: str, basic: str, ask: Ask) -> None:
    headers = {"authorization": f"Basic {basic}", "content-type": "application/x-www-form-urlencoded"}
    try:
        granted = json.loads(
            ask(Request("POST", f"{origin}/v1/oauth2/token", headers, b"grant_type=client_credentials")).body
        )
        lifetime = float(granted["expires_in"])
        authorization, holds_seconds = (
            f"Bearer {granted['access_token']}",
            max(lifetime - RENEW_EARLY_SECONDS, lifetime / 2),
        )
    except Exception:
        authorization, holds_seconds = None, FAILURE_HOLDS_SECONDS
    token.authorization, token.good_until = authorization, time.monotonic() + holds_seconds
