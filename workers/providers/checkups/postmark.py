"""Postmark settles by search, which needs only the server token. Its webhook is an extra."""

from collections.abc import Iterator
from urllib.parse import unquote

from schemas.accounts import Account
from workers.providers.base import Payload
from workers.providers.checkups.findings import Finding, Probe, Reading, note, ok, prerequisites, url_to_register
from workers.providers.events.postmark import USERNAME
from workers.providers.json_api import dig, objects
from workers.providers.postmark import get


def check(account: Account, probe: Probe) -> Iterator[Finding]:
    webhooks = probe.read(get(account, "/webhooks"))
    yield webhooks.on_credentials()
    yield ok("Recovery searches Postmark for unknown sends.")
    for advice in _webhook_advice(account, webhooks):
        yield note(f"For delivery and bounce events: {advice}")


def _webhook_advice(account: Account, webhooks: Reading) -> Iterator[str]:
    unmet = list(prerequisites(account, webhook_password="a long random password of your choice"))
    yield from (finding.detail for finding in unmet)
    if unmet or not any(_is_ours(webhook, account) for webhook in objects(webhooks.document.get("Webhooks"))):
        yield (
            f"Each message stream needs a webhook for Delivery at {url_to_register(account)},"
            f" with the username {USERNAME} and webhook_password."
        )


def _is_ours(webhook: Payload, account: Account) -> bool:
    password, url = account.credentials["webhook_password"], unquote(str(webhook.get("Url")))
    # The login may stand in the URL instead.
    bare_url = url.replace(f"//{USERNAME}:{password}@", "//", 1)
    logs_in = bare_url != url or webhook.get("HttpAuth") == {"Username": USERNAME, "Password": password}
    return bare_url == account.callback_url and logs_in and bool(dig(webhook, "Triggers", "Delivery", "Enabled"))
