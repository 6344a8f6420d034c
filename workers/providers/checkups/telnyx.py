"""Telnyx settles by the webhook URL in each message, once the operator lets it replace the profile's."""

from collections.abc import Iterator

from schemas.accounts import Account
from workers.providers.checkups.findings import Finding, Probe, missing, note, ok, prerequisites
from workers.providers.json_api import bearer, get_json, objects
from workers.providers.telnyx import ORIGIN


def check(account: Account, probe: Probe) -> Iterator[Finding]:
    url = f"{account.base_url or ORIGIN}/v2/messaging_profiles?page%5Bsize%5D=250"
    listing = probe.read(get_json(url, bearer(account)))
    yield listing.on_credentials()
    unmet = list(prerequisites(account, public_key="the account's public key, from Telnyx's portal"))
    if not account.credentials.get("replace_profile_webhook"):
        unmet.append(
            missing(
                "Set replace_profile_webhook to true if no messaging profile's webhook needs delivery events."
                " Until then, only sends with use_profile_webhooks false settle."
            )
        )
    yield from unmet or [ok("Each message carries its own webhook_url; there is nothing to register.")]
    for profile in objects(listing.document.get("data")):
        name = profile.get("name")
        if profile.get("webhook_url") not in (None, "", account.callback_url):
            yield note(f"Profile {name} has a webhook, which replace_profile_webhook deprives of delivery events.")
        if profile.get("webhook_api_version") not in (None, "2"):
            yield note(f"Profile {name} needs webhook API version 2 for its sends to settle.")
