"""Makes an official SDK take each call's key from `idempotency_key`.

Each function changes the one object that it is given, and imports no SDK. Each steps in above the SDK's own retries, so
those repeat the key while a second call cannot have it.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from onceward_client.keys import take_key

Sdk = TypeVar("Sdk")


def keyed_twilio(client: Sdk) -> Sdk:
    """For a `twilio.rest.Client`."""
    _intercept(client, _twilio_request, "request", "request_async")
    return client


def keyed_postmark(client: Sdk) -> Sdk:
    """For a `postmark.ServerClient`, or the blocking one in `postmark.sync`."""
    outer: Any = client
    _intercept(outer.outbound.client, _postmark_request, "request")
    return client


def keyed_stripe(http_client: Sdk) -> Sdk:
    """For any of Stripe's HTTP clients, such as `stripe.RequestsClient()`."""
    plain = ("request_with_retries", "request_stream_with_retries")
    _intercept(http_client, _stripe_request, *plain, *(f"{name}_async" for name in plain))
    return http_client


def _intercept(target: object, interceptor: Callable[..., Any], *methods: str) -> None:
    for name in methods:
        setattr(target, name, partial(interceptor, getattr(target, name)))


def _twilio_request(
    proceed: Callable[..., Any], method: str, uri: str, *, headers: Mapping[str, str] | None = None, **options: Any
) -> Any:
    return proceed(method, uri, headers={**(headers or {}), **_key_header(method)}, **options)


def _postmark_request(proceed: Callable[..., Any], method: str, endpoint: str, **options: Any) -> Any:
    header = _key_header(method)

    def add_header(request: Any) -> Any:
        request.headers.update(header)
        return request

    # The SDK fills httpx's `headers` itself, and `auth` is the other argument that can change a request.
    return proceed(method, endpoint, auth=add_header, **options)


def _stripe_request(
    proceed: Callable[..., Any], method: str, url: str, headers: Mapping[str, str], *body: Any, **options: Any
) -> Any:
    # The SDK has put a key on exactly those requests for which Stripe reads one.
    if "Idempotency-Key" in headers:
        headers = {**headers, **_key_header(method)}
    return proceed(method, url, headers, *body, **options)


def _key_header(method: str) -> dict[str, str]:
    key = None if method.upper() in ("GET", "HEAD") else take_key(required=True)
    return {} if key is None else {"Idempotency-Key": key}
