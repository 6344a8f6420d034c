"""Relays: a provider's whole API, with the gateway's credential in the place of the caller's."""

from collections.abc import Mapping

from workers.providers.relays.aws import Aws
from workers.providers.relays.base import Relay
from workers.providers.relays.cloudflare import Cloudflare
from workers.providers.relays.paypal import PayPal
from workers.providers.relays.square import Square
from workers.providers.relays.stripe import Stripe

RELAYS: Mapping[str, Relay] = {relay.name: relay for relay in (Stripe(), Square(), PayPal(), Aws(), Cloudflare())}
