"""Performs one call: commit the start, make the request, record what came of it."""

from ledger.calls.attempts import Attempt, record_outcome, start_attempt
from ledger.calls.results import Outcome, open_payload
from ledger.calls.states import State
from ledger.store.logs import describe, log
from ledger.store.store import Store
from schemas.documents import load_json
from workers.outbound.client import HttpClient, NoReplyError, NotSentError
from workers.providers import SEND_PROVIDERS
from workers.redaction import redact
from workers.sends import conclude_send


def perform(store: Store, call_id: str) -> None:
    attempt = start_attempt(store, call_id)
    if attempt is None:
        return
    outcome = _send(store, attempt)
    record_outcome(store, attempt.ticket, outcome)
    call = attempt.call
    log.info("attempt", operation_id=call.id, attempt=call.attempt, state=outcome.state, reason=outcome.reason)


def http_client(store: Store) -> HttpClient:
    return HttpClient()


def _send(store: Store, attempt: Attempt) -> Outcome:
    call, provider = attempt.call, SEND_PROVIDERS[attempt.call.provider]
    if attempt.account is None:
        return Outcome(State.UNSENT, "provider_not_configured")
    try:
        payload = load_json(open_payload(store.sealer, call.id, attempt.sealed_payload))
        request = provider.build(payload, attempt.account, call.id)
    except Exception as error:
        log.error("request_not_built", operation_id=call.id, **describe(error))
        return Outcome(State.UNSENT, "request_not_built")
    try:
        reply = store.part(http_client).exchange(request, store.settings.provider_timeout_seconds)
        return conclude_send(provider, call.id, redact(reply, attempt.account.secrets))
    except NotSentError as error:
        return Outcome(State.UNSENT, str(error))
    except NoReplyError as error:
        return Outcome(State.UNKNOWN, str(error))
    except Exception as error:
        log.error("reply_not_read", operation_id=call.id, **describe(error))
        return Outcome(State.UNKNOWN, "internal_error")
