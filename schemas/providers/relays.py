"""The relays' credentials. AWS shares those of its SMS route."""

from schemas.providers.shape import Shape
from schemas.providers.values import secret


class StripeCredentials(Shape):
    api_key = secret(required=True)


class SquareCredentials(Shape):
    access_token = secret(required=True)


class PayPalCredentials(Shape):
    client_id = secret(required=True)
    client_secret = secret(required=True)


class CloudflareCredentials(Shape):
    api_token = secret(required=True)
