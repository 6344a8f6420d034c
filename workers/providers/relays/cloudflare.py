"""Cloudflare's v4 API."""

from msgspec.structs import replace

from schemas.accounts import Account
from schemas.messages import Forward, Request
from schemas.providers.relays import CloudflareCredentials
from workers.providers.base import Ask
from workers.providers.relays.base import Relay, check_key_header

BASE_PATH = "/client/v4"


class Cloudflare(Relay):
    name = "cloudflare"
    title = "Cloudflare"
    credentials_schema = CloudflareCredentials()
    request_headers = frozenset(
        {
            *("idempotency-key", "api-version", "prefer", "if-match", "if-none-match", "if-modified-since"),
            # Arguments that the API takes as headers. Dropping one would silently change what a call does.
            *("cf-r2-jurisdiction", "cf-r2-storage-class", "cf-r2-data-catalog-check", "cf-async-upload"),
            *("cf-worker-body-part", "cf-worker-main-module-part", "x-magic-new-hc-target"),
            *("tus-resumable", "upload-creator", "upload-length", "upload-metadata"),
        }
    )
    reply_headers = frozenset(
        {
            *("cf-ray", "ratelimit", "ratelimit-policy", "etag", "last-modified"),
            *("location", "tus-resumable", "stream-media-id"),
        }
    )
    doubt_advice = "Most Cloudflare calls have no idempotency key, so read the resource before you repeat this one."

    def authorize(self, grants: str, forward: Forward) -> None:
        super().authorize(grants, _below_base(forward))

    def validate(self, forward: Forward) -> None:
        check_key_header(forward, "Idempotency-Key", 255)

    def build(self, forward: Forward, account: Account, environment: str, ask: Ask) -> Request:
        base_url = (account.base_url or "https://api.cloudflare.com").removesuffix(BASE_PATH) + BASE_PATH
        return _below_base(forward).to(base_url, {"authorization": f"Bearer {account.credentials['api_token']}"})


def _below_base(forward: Forward) -> Forward:
    """People write Cloudflare's paths both with the base path and without."""
    has_base = forward.path.startswith(f"{BASE_PATH}/")
    return replace(forward, path=forward.path.removeprefix(BASE_PATH)) if has_base else forward
