"""Runs a provider's check-up on a stored account."""

from ledger.store.store import Store
from schemas.accounts import Account
from schemas.messages import Reply, Request
from workers.calls import http_client
from workers.outbound.client import NoReplyError, NotSentError
from workers.providers import SEND_PROVIDERS
from workers.providers.checkups import CHECKUPS
from workers.providers.checkups.findings import Finding, Probe, UnansweredError


def check_account(store: Store, provider: str, account: Account, *, offline: bool) -> list[Finding]:
    def ask(request: Request) -> Reply:
        if offline:
            raise UnansweredError("The provider was not asked.")
        try:
            return store.part(http_client).exchange(request, store.settings.provider_timeout_seconds)
        except (NotSentError, NoReplyError) as error:
            raise UnansweredError(f"The provider did not answer ({error}).") from None

    return list(CHECKUPS[provider](account, Probe(SEND_PROVIDERS[provider], ask)))
