"""Senders of inbound webhooks: how each signs an event, and where it puts the event's id and type."""

import hmac
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from standardwebhooks import Webhook

SIGNATURE_AGE_SECONDS_MAX = 300

# Gives a header's value, or "" if it is absent.
Header = Callable[[str], str]


class Source(NamedTuple):
    # Given the signing secret, the headers, the raw body and the time in seconds.
    is_genuine: Callable[[str, Header, bytes, int], bool]
    event_id: Callable[[Header, Any], Any]
    event_type: Callable[[Header, Any], Any]
    # False where the same event is sent again with other contents.
    repeats_exactly: bool = True
    # The field that holds the event's JSON, where the sender can be set to post forms.
    json_form_field: str | None = None


def field_at(payload: Any, path: str) -> Any:
    """The value at a path such as `events.0.id`; None if there is none."""
    if isinstance(payload, dict) and path in payload:
        return payload[path]
    for step in path.split("."):
        if isinstance(payload, list) and re.fullmatch(r"[0-9]{1,6}", step) and int(step) < len(payload):
            payload = payload[int(step)]
        else:
            payload = payload.get(step) if isinstance(payload, dict) else None
    return payload


def _matches(expected: str, offered: list[str]) -> bool:
    return any(hmac.compare_digest(expected.encode(), each.encode()) for each in offered)


def _is_recent(timestamp: str, now: int) -> bool:
    return (
        re.fullmatch(r"[0-9]{1,10}", timestamp) is not None and abs(now - int(timestamp)) <= SIGNATURE_AGE_SECONDS_MAX
    )


def _github(secret: str, header: Header, body: bytes, now: int) -> bool:
    return _matches("sha256=" + hmac.digest(secret.encode(), body, "sha256").hex(), [header("X-Hub-Signature-256")])


def _stripe(secret: str, header: Header, body: bytes, now: int) -> bool:
    parts = [part.strip().partition("=")[::2] for part in header("Stripe-Signature").split(",")]
    timestamp = dict(parts).get("t", "")
    expected = hmac.digest(secret.encode(), f"{timestamp}.".encode() + body, "sha256").hex()
    return _is_recent(timestamp, now) and _matches(expected, [value for name, value in parts if name == "v1"])


def _standard_header(header: Header, name: str) -> str:
    # Svix, which wrote the standard and sends for many services, keeps its own prefix.
    return header(f"webhook-{name}") or header(f"svix-{name}")


def _standard(secret: str, header: Header, body: bytes, now: int) -> bool:
    event_id, timestamp, signatures = (_standard_header(header, name) for name in ("id", "timestamp", "signature"))
    if not _is_recent(timestamp, now):
        return False
    expected = Webhook(secret).sign(event_id, datetime.fromtimestamp(int(timestamp), UTC), body)
    return _matches(expected, signatures.split())


def _body_type(header: Header, payload: Any) -> Any:
    return field_at(payload, "type")


SOURCES: Mapping[str, Source] = {
    "github": Source(
        _github,
        lambda header, _: header("X-GitHub-Delivery"),
        lambda header, _: header("X-GitHub-Event"),
        json_form_field="payload",
    ),
    # `pending_webhooks` counts down between one delivery and the next.
    "stripe": Source(_stripe, lambda _, payload: field_at(payload, "id"), _body_type, repeats_exactly=False),
    "standard_webhooks": Source(_standard, lambda header, _: _standard_header(header, "id"), _body_type),
}
