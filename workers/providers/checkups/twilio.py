"""Twilio settles by the callback URL in each message, so there is nothing to register."""

from collections.abc import Iterator
from dataclasses import replace

from schemas.accounts import Account
from workers.providers.checkups.findings import Finding, Probe, Status, missing, note, ok, prerequisites
from workers.providers.twilio import list_messages


def check(account: Account, probe: Probe) -> Iterator[Finding]:
    credentials = account.credentials
    yield probe.read(list_messages(account, PageSize=1)).on_credentials()
    unmet = list(prerequisites(account, auth_token="Twilio signs callbacks with it, even for an API key's messages"))
    yield from unmet or [ok("Each message carries its own StatusCallback; there is nothing to register.")]
    if credentials.get("auth_token") and credentials.get("api_key_sid"):
        by_token = replace(account, credentials={name: credentials[name] for name in ("account_sid", "auth_token")})
        if probe.read(list_messages(by_token, PageSize=1)).on_credentials().status is Status.MISSING:
            yield missing("Twilio refuses auth_token, so no callback can be verified.")
    if not credentials.get("replace_service_callback"):
        yield note(
            "Sends with MessagingServiceSid get hints only."
            " If no service has a status callback of its own, set replace_service_callback to true."
        )
