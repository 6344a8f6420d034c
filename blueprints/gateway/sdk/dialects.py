"""How each provider's SDK asks for a send, and how it expects to be refused."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from flask import Request

from schemas.errors import ApiError, Retry
from schemas.messages import Reply, json_reply
from workers.providers import SEND_PROVIDERS
from workers.providers.base import SendProvider
from workers.providers.postmark import BAD_TOKEN
from workers.providers.twilio import BAD_CREDENTIALS


class Dialect(ABC):
    provider: ClassVar[SendProvider]
    # Flask rules, below /sdk/{provider}.
    paths: ClassVar[tuple[str, ...]]
    # Sent with every answer.
    headers: ClassVar[Mapping[str, str]] = {}
    challenge: ClassVar[str] = "Bearer"
    # Set where the SDK resends after a timeout of its own: a send with no key must be answered before that.
    keyless_patience_seconds: ClassVar[float] = math.inf

    def token(self, request: Request) -> str | None:
        """The provider's credential, where that is not a bearer token already."""
        return None

    def refusal(self, error: ApiError) -> Reply:
        """Our error's usual fields, with the provider's laid over them."""
        return json_reply(self.status(error), error.body() | self.error_fields(error), error.headers())

    def status(self, error: ApiError) -> int:
        return error.status

    @abstractmethod
    def error_fields(self, error: ApiError) -> dict[str, Any]: ...


class ResendDialect(Dialect):
    provider = SEND_PROVIDERS["resend"]
    paths = ("/emails",)
    # The SDK picks its exception by the status and the name together.
    names: ClassVar[Mapping[int, str]] = {
        400: "validation_error",
        401: "missing_api_key",
        403: "invalid_api_key",
        429: "rate_limit_exceeded",
        500: "application_error",
    }

    def error_fields(self, error: ApiError) -> dict[str, Any]:
        return {"statusCode": error.status, "name": self.names.get(error.status, error.code)}


class PostmarkDialect(Dialect):
    provider = SEND_PROVIDERS["postmark"]
    paths = ("/email", "/email/withTemplate")
    error_codes: ClassVar[Mapping[int, int]] = {400: 300, 401: BAD_TOKEN}
    # Postmark's codes overlap HTTP's statuses and mean other things, so ours stay well clear of them.
    own_codes_from = 9000
    # No header stops postmark-python from resending on these.
    resent_statuses = frozenset({429, 500, 503})
    keyless_patience_seconds = 4

    def token(self, request: Request) -> str | None:
        return request.headers.get("X-Postmark-Server-Token")

    def status(self, error: ApiError) -> int:
        return 502 if error.retry is Retry.RECONCILE and error.status in self.resent_statuses else error.status

    def error_fields(self, error: ApiError) -> dict[str, Any]:
        # Its exceptions keep neither body nor headers, so the message has to carry the facts.
        body, status = error.body(), self.status(error)
        facts = " ".join(f"{name}={body[name]}" for name in ("code", "retry", "operation_id", "state") if name in body)
        return {
            "ErrorCode": self.error_codes.get(status, self.own_codes_from + status),
            "Message": f"{error.message} [{facts}]",
        }


class TwilioDialect(Dialect):
    provider = SEND_PROVIDERS["twilio"]
    paths = ("/2010-04-01/Accounts/<account_sid>/Messages.json",)
    challenge = 'Basic realm="Onceward"'

    def token(self, request: Request) -> str | None:
        # Werkzeug raises on a login that is not ASCII.
        login = request.authorization if request.headers.get("Authorization", "").isascii() else None
        return login.password if login is not None and login.type == "basic" else None

    def error_fields(self, error: ApiError) -> dict[str, Any]:
        # Twilio numbers its general errors after the status, as in 20404 and 20429.
        code = BAD_CREDENTIALS if error.status == 401 else 20000 + error.status
        return {"code": code, "status": error.status, "details": error.body()}


class TelnyxDialect(Dialect):
    provider = SEND_PROVIDERS["telnyx"]
    paths = ("/v2/messages",)
    # Left alone, the SDK resends on 408, 409, 429 and any 5xx, with or without a key.
    headers: ClassVar[Mapping[str, str]] = {"x-should-retry": "false"}

    def error_fields(self, error: ApiError) -> dict[str, Any]:
        title = error.code.replace("_", " ").capitalize()
        return {"errors": [{"code": error.code, "title": title, "detail": error.message}]}


DIALECTS = (ResendDialect(), PostmarkDialect(), TwilioDialect(), TelnyxDialect())
