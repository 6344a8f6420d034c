"""Square. Its idempotency key is a field of the JSON body."""

import re
from io import BytesIO
from typing import Any
from urllib.parse import unquote

from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.formparser import MultiPartParser
from werkzeug.http import parse_options_header

from schemas.accounts import Account
from schemas.documents import parse_json
from schemas.errors import invalid_field
from schemas.limits import FORM_FIELDS_MAX
from schemas.messages import Forward, Request
from schemas.names import PRODUCTION
from schemas.providers.relays import SquareCredentials
from workers.providers.base import Ask
from workers.providers.relays.base import Relay

# The longest key, by how the path goes on after /v2/. The first match counts.
_KEY_CHARS_MAX = (
    (re.compile(r"(bookings|customers|locations|merchants|orders)/(.+/)?custom-attribute"), 45),
    (re.compile(r"payments|refunds|cards|disputes|team-members|webhooks"), 45),
    (re.compile(r"terminals"), 64),
    (re.compile(r"catalog|devices|gift-cards|inventory/(batch-change|changes)|invoices|labor|loyalty|vendors"), 128),
    (re.compile(r"orders(?!/clone)|online-checkout|locations/[^/]+/checkouts"), 192),
)
# The limit for bookings, and the highest that Square states.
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
        document = _document(forward)
        key = document.get("idempotency_key") if isinstance(document, dict) else None
        route = unquote(forward.path).removeprefix("/v2/")
        chars_max = next((most for routes, most in _KEY_CHARS_MAX if routes.match(route)), _ANY_KEY_CHARS_MAX)
        if key is not None and not (isinstance(key, str) and key.strip() and len(key) <= chars_max):
            cause = f"Must be a string of 1 to {chars_max} characters."
            raise invalid_field("idempotency_key", cause, "invalid_idempotency_key")

    def build(self, forward: Forward, account: Account, environment: str, ask: Ask) -> Request:
        origin = account.base_url or f"https://connect.squareup{'' if environment == PRODUCTION else 'sandbox'}.com"
        return forward.to(origin, {"authorization": f"Bearer {account.credentials['access_token']}"})


def _document(forward: Forward) -> Any:
    """The request's JSON. An upload has it in the part named "request"."""
    media_type, options = parse_options_header(forward.headers.get("content-type", ""))
    if media_type.lower() != "multipart/form-data":
        return parse_json(forward.body) if forward.body else None
    # Left alone, the parser would write a large file to disk, unsealed.
    parser = MultiPartParser(lambda *_, **__: BytesIO(), max_form_parts=FORM_FIELDS_MAX)
    try:
        fields, files = parser.parse(BytesIO(forward.body), options.get("boundary", "").encode(), len(forward.body))
    except (ValueError, RequestEntityTooLarge):
        raise invalid_field("body", "The form is cut short, has too many parts, or lacks its boundary.") from None
    part = files["request"].read() if "request" in files else fields.get("request", "").encode()
    return parse_json(part) if part else None
