"""Resend settles by a webhook that the operator registers."""

from collections.abc import Iterator
from urllib.parse import quote

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from schemas.accounts import Account
from workers.providers.checkups.findings import Finding, Probe, Reading, missing, ok, prerequisites, url_to_register
from workers.providers.json_api import bearer, get_json, objects
from workers.providers.resend import ORIGIN


def check(account: Account, probe: Probe) -> Iterator[Finding]:
    def read(target: str) -> Reading:
        return probe.read(get_json((account.base_url or ORIGIN) + target, bearer(account)))

    listing = read("/webhooks?limit=100")
    yield listing.on_credentials()
    yield from prerequisites(account, webhook_secret="the webhook's signing secret")
    secret = account.credentials.get("webhook_secret")
    if secret and not _is_usable(secret):
        yield missing("webhook_secret must be whsec_ followed by base64.")
    requirement = f"Resend needs an enabled webhook for email.sent at {url_to_register(account)}."
    ours = [
        webhook
        for webhook in objects(listing.document.get("data"))
        if webhook.get("endpoint") == account.callback_url
        and webhook.get("status") == "enabled"
        and "email.sent" in (webhook.get("events") or ())
    ]
    if not ours:
        yield missing(requirement) if listing else listing.unchecked(requirement)
        return
    yield ok("The webhook is registered.")
    theirs = [read(f"/webhooks/{quote(str(each.get('id')), safe='')}").document.get("signing_secret") for each in ours]
    if secret and all(theirs) and secret not in theirs:
        yield missing("webhook_secret is not that webhook's signing secret.")


def _is_usable(secret: str) -> bool:
    try:
        Webhook(secret)
    except (ValueError, EmptyWebhookSecretError):
        return False
    return True
