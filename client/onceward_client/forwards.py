"""Requests that the gateway passes on: to a relay's provider, or to a guarded upstream."""

import re
from collections.abc import Mapping
from typing import Any, Literal, TypedDict
from urllib.parse import quote, urlencode

from onceward_client.documents import dump_json
from onceward_client.messages import Request

Relay = Literal["stripe", "square", "paypal", "cloudflare"]

# Square's key is a field of the body.
_KEY_HEADERS: Mapping[Relay, str | None] = {
    "stripe": "Idempotency-Key",
    "square": None,
    "paypal": "PayPal-Request-Id",
    "cloudflare": "Idempotency-Key",
}
_READS = ("GET", "HEAD", "OPTIONS")


class Content(TypedDict, total=False):
    """At most one of `json`, `form` and `body`."""

    query: Mapping[str, Any]
    headers: Mapping[str, str]
    json: Any
    form: Mapping[str, Any]
    body: bytes


def relay_request(provider: Relay, method: str, path: str, key: str | None, content: Content) -> Request:
    if provider not in _KEY_HEADERS:
        raise ValueError(f"Unknown relay {provider!r}. Choose from {', '.join(_KEY_HEADERS)}, or use relay_aws.")
    headers, body = encode_content(content)
    if key is not None:
        if (name := _KEY_HEADERS[provider]) is None:
            raise ValueError("Square reads its key from the body. Pass key=None, and `idempotency_key` in `json`.")
        headers[name] = key
    target = _target(f"/relay/{provider}", path, content)
    return Request(method.upper(), target, key, headers, body, starts_operation=True, is_relayed=True)


def aws_request(service: str, operation: str, parameters: Mapping[str, Any]) -> Request:
    headers, body = encode_content({"json": parameters})
    target = f"/relay/aws/{quote(service, safe='')}/{quote(operation, safe='')}"
    return Request("POST", target, None, headers, body, starts_operation=True, is_relayed=True)


def guard_request(
    upstream: str, method: str, path: str, key: str | None, steering: Mapping[str, str], content: Content
) -> Request:
    headers, body = encode_content(content)
    target, method = _target(f"/guard/{quote(upstream, safe='')}", path, content), method.upper()
    return Request(method, target, key, {**headers, **steering}, body, starts_operation=method not in _READS)


def _target(prefix: str, path: str, content: Content) -> str:
    target = f"{prefix}/{path.removeprefix('/')}"
    # urllib3 would resolve these here, and the request would go to another route than the one that was named.
    if "#" in target or re.search(r"/\.\.?(/|$)", target.partition("?")[0]):
        raise ValueError("A path may hold no . or .. segment, and # must be written %23.")
    return with_query(target, content.get("query", {}))


def with_query(target: str, fields: Mapping[str, Any]) -> str:
    query = urlencode(fields, doseq=True)
    return f"{target}{'&' if '?' in target else '?'}{query}" if query else target


def encode_content(content: Content) -> tuple[dict[str, str], bytes]:
    if unknown := content.keys() - Content.__optional_keys__:
        raise TypeError(f"Unexpected arguments: {', '.join(sorted(unknown))}.")
    if len(content.keys() & {"json", "form", "body"}) > 1:
        raise ValueError("Give one of json, form and body.")
    if "json" in content:
        media_type, body = "application/json", dump_json(content["json"])
    elif "form" in content:
        media_type, body = "application/x-www-form-urlencoded", urlencode(content["form"], doseq=True).encode()
    else:
        media_type, body = "application/octet-stream", content.get("body", b"")
    headers = {name.title(): value for name, value in content.get("headers", {}).items()}
    return ({"Content-Type": media_type} if body else {}) | headers, body
