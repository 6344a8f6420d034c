"""Square. Its idempotency key is a field of the JSON body."""

from schemas.accounts import Account
from schemas.documents import parse_json
from schemas.errors import invalid_field
from schemas.messages import Forward, Request
from schemas.names import PRODUCTION
from schemas.providers.relays import SquareCredentials
from workers.providers.relays.base import Ask, Relay

# The longest key, by the path's first segment after /v2/.
_KEY_CHARS_MAX = {"payments": 45, "refunds": 45, "cards": 45, "terminals": 64}
_ANY_KEY_CHARS_MAX = 255


class Square(Relay):
    name = "square"
    title = "Square"
    credentials_schema = SquareCredentials()
    request_headers = frozenset({"square-version"})
    reply_headers = frozenset({"square-version"})
    doubt_advice = (
        "If the body had an idempotency_key, repeat the request unchanged, and Square will not act twice. If not, "
        "check at Square first."
    )

    def validate(self, forward: Forward) -> None:
        if not forward.path.startswith("/v2/"):
            raise invalid_field("path", "Square's paths begin with /v2/.")
        if not forward.body or forward.headers.get("content-type", "").lower().startswith("multipart/"):
            return
        document = parse_json(forward.body)
        key = document.get("idempotency_key") if isinstance(document, dict) else None
        chars_max = _KEY_CHARS_MAX.get(forward.path.split("/")[2], _ANY_KEY_CHARS_MAX)
        if key is not None and not (isinstance(key, str) and key.strip() and len(key) <= chars_max):
            cause = f"Must be a string of 1 to {chars_max} characters."
            raise invalid_field("idempotency_key", cause, "invalid_idempotency_key")

    def build(self, forward: Forward, account: Account, environment: str, ask: Ask) -> Request:
        origin = account.base_url or f"https://connect.squareup{'' if environment == PRODUCTION else 'sandbox'}.com"
        return forward.to(origin, {"authorization": f"Bearer {account.credentials['access_token']}"})
