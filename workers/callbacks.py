"""Takes one callback from a provider: find the account that its path names, verify it, record what it proves."""

from functools import partial

from ledger.access.vault import find_account
from ledger.calls.evidence import record_evidence
from ledger.store.store import Store
from workers.calls import http_client
from workers.providers.base import Ask
from workers.providers.events import EVENT_READERS
from workers.providers.events.callback import Callback, UnverifiedError
from workers.sends import proven_send

# SNS waits 15 s for our answer, and a confirmation takes two requests.
SNS_TIMEOUT_SECONDS = 5


def take_callback(store: Store, provider: str, application: str, environment: str, callback: Callback) -> None:
    """Raises `UnverifiedError`. After any other error the provider should try again."""
    if provider not in EVENT_READERS or not (found := find_account(store, application, environment, provider)):
        raise UnverifiedError("no_account")
    address, account = found
    if evidence := EVENT_READERS[provider](callback, account, store.part(_ask_sns)):
        record_evidence(store, address, evidence, "callback", partial(proven_send, store))


def _ask_sns(store: Store) -> Ask:
    """One for the process, since certificates are cached under it."""
    return partial(store.part(http_client).exchange, timeout_seconds=SNS_TIMEOUT_SECONDS)
