"""PayPal's OAuth tokens, which each worker keeps in memory and nowhere else."""

import threading
import time
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from schemas.accounts import Account
from schemas.messages import Request
from workers.providers.base import Ask
from workers.providers.relays.base import NoCredentialError

RENEW_EARLY_SECONDS = 300
# After a failed renewal, the calls that queued behind it fail too, rather than each waiting out its own.
FAILURE_HOLDS_SECONDS = 1


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    expires_in: Annotated[float, msgspec.Meta(gt=0)]


@dataclass(repr=False)
class _Token:
    authorization: str = ""
    renew_at: float = 0
    expires_at: float = 0
    # Why there is no good token, whenever there is none.
    failure: str = "oauth_refused"
    renewing: threading.Lock = field(default_factory=threading.Lock)


class Tokens:
    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._tokens: dict[tuple[str, str], _Token] = {}

    def authorization(self, origin: str, account: Account, ask: Ask) -> str:
        basic = b64encode("{client_id}:{client_secret}".format(**account.credentials).encode()).decode()
        token = self._tokens.setdefault((origin, basic), _Token())
        # One call renews. The others wait for it only if the old token is no longer good.
        if token.renewing.acquire(blocking=self._now() >= token.expires_at):
            try:
                if self._now() >= token.renew_at:
                    self._renew(token, origin, basic, ask)
            finally:
                token.renewing.release()
        if self._now() >= token.expires_at:
            raise NoCredentialError(token.failure)
        return token.authorization

    def drop(self, authorization: str) -> None:
        for token in list(self._tokens.values()):
            if token.authorization == authorization:
                token.renew_at = token.expires_at = 0

    def _renew(self, token: _Token, origin: str, basic: str, ask: Ask) -> None:
        headers = {"authorization": f"Basic {basic}", "content-type": "application/x-www-form-urlencoded"}
        asked_at, reply = self._now(), None
        try:
            reply = ask(Request("POST", f"{origin}/v1/oauth2/token", headers, b"grant_type=client_credentials"))
            grant = msgspec.json.decode(reply.body, type=_Grant, strict=False)
        except Exception:
            token.failure = "oauth_refused" if reply and reply.status in (400, 401, 403) else "oauth_unavailable"
            token.renew_at = self._now() + FAILURE_HOLDS_SECONDS
            return
        token.authorization, token.expires_at = f"Bearer {grant.access_token}", asked_at + grant.expires_in
        token.renew_at = token.expires_at - min(RENEW_EARLY_SECONDS, grant.expires_in / 2)
