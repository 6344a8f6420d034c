"""What an operator gives the gateway so that it can call a provider."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from schemas.errors import invalid_field

BASE_URL_RULE = "Give an http:// or https:// URL in ASCII, with no password, query or fragment."
WEBHOOK_URL_RULE = "Give an http:// or https:// URL in ASCII, with no password or fragment."

# Credential fields that are no secret, and that providers put in their replies.
_PUBLIC_FIELDS = frozenset(
    {"account_sid", "client_id", "configuration_set", "public_key", "region", "sender", "sns_topic_arn"}
)


@dataclass(frozen=True, slots=True)
class Account:
    credentials: dict[str, Any] = field(repr=False)
    # Replaces the provider's scheme and host. It has no trailing slash.
    base_url: str | None = None
    # Where the provider can post this account's events. None without ONCEWARD_PUBLIC_URL.
    callback_url: str | None = None

    @property
    def secrets(self) -> list[str]:
        return [value for name, value in self.credentials.items() if name not in _PUBLIC_FIELDS and type(value) is str]


def is_base_url(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = re.fullmatch(r"[!-~]+", url) and not re.search(r"[?#\\]", url) and "@" not in parts.netloc
        return bool(is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
    return False


def check_base_url(url: str) -> str:
    if not is_base_url(url):
        raise invalid_field("base-url", BASE_URL_RULE)
    return url.rstrip("/")


def is_webhook_url(url: str) -> bool:
    without_query, _, query = url.partition("?")
    return is_base_url(without_query) and re.fullmatch(r"[!\"$-~]*", query) is not None
