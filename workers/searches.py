"""Asks a provider what became of an unknown send. It only ever reads."""

from functools import partial

from ledger.access.vault import read_account
from ledger.calls.call import account_address
from ledger.calls.evidence import record_evidence
from ledger.calls.lookup import read_call, read_payload
from ledger.calls.states import State
from ledger.store.logs import log
from ledger.store.store import Store
from schemas.documents import load_json
from schemas.messages import Reply, Request
from workers.calls import http_client
from workers.outbound.client import NoReplyError, NotSentError
from workers.providers import SEND_PROVIDERS
from workers.sends import proven_send


def search_provider(store: Store, call_id: str) -> None:
    call = read_call(store, call_id)
    if call is None or call.state != State.UNKNOWN or call.policy not in ("email", "sms"):
        return
    address = account_address(call, call.provider)
    account, payload = read_account(store, address), read_payload(store, call)
    if account is None or payload is None:
        return
    try:
        provider = SEND_PROVIDERS[call.provider]
        found = provider.search(load_json(payload), account, call.id, call.created_at, partial(_read, store))
    except (NotSentError, NoReplyError) as error:
        log.info("search_failed", operation_id=call.id, reason=str(error))
        return
    for evidence in found:
        record_evidence(store, address, evidence, "search", partial(proven_send, store))


def _read(store: Store, request: Request) -> Reply:
    if request.method != "GET":
        raise RuntimeError("A search may only read.")
    return store.part(http_client).exchange(request, store.settings.provider_timeout_seconds)
