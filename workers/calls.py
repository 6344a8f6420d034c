"""Performs one call: commit the start, make the request, record what came of it."""

from functools import partial

from ledger.calls.attempts import Attempt, record_outcome, start_attempt
from ledger.calls.lookup import payload_size
from ledger.calls.results import Outcome, Result, open_payload
from ledger.calls.states import State
from ledger.retry.policies import EMAIL, GUARD, GUARD_READ, RELAY, RELAY_READ, SMS
from ledger.store.logs import describe, log
from ledger.store.store import Store
from schemas.messages import body_not_retained
from workers.errand import Errand
from workers.forwards import relay_errand, upstream_errand
from workers.memory import PayloadBudget
from workers.outbound.client import HttpClient, NoReplyError, NotSentError, ReplyTooLargeError
from workers.providers.relays.base import NoCredentialError
from workers.redaction import redact
from workers.sends import send_errand

_ERRANDS = {
    EMAIL.name: send_errand,
    SMS.name: send_errand,
    RELAY.name: relay_errand,
    RELAY_READ.name: relay_errand,
    GUARD.name: upstream_errand,
    GUARD_READ.name: upstream_errand,
}


def perform(store: Store, call_id: str) -> None:
    with store.part(PayloadBudget).room_for(payload_size(store, call_id)) as has_room:
        attempt = start_attempt(store, call_id) if has_room else None
        if attempt is None:
            return
        outcome = _attempt(store, attempt)
        record_outcome(store, attempt.ticket, outcome)
    call = attempt.call
    log.info("attempt", operation_id=call.id, attempt=call.attempt, state=outcome.state, reason=outcome.reason)


def http_client(store: Store) -> HttpClient:
    return HttpClient()


def _attempt(store: Store, attempt: Attempt) -> Outcome:
    call = attempt.call
    if attempt.account is None:
        return Outcome(State.UNSENT, "provider_not_configured")
    # Half, so that fetching a token first cannot make the attempt overdue.
    ask = partial(store.part(http_client).exchange, timeout_seconds=store.settings.provider_timeout_seconds / 2)
    try:
        payload = open_payload(store.sealer, call.id, attempt.sealed_payload)
        errand = _ERRANDS[call.policy](call, payload, attempt.account, ask)
    except NoCredentialError as error:
        return Outcome(State.UNSENT, str(error))
    except Exception as error:
        log.error("request_not_built", operation_id=call.id, **describe(error))
        return Outcome(State.UNSENT, "request_not_built")
    try:
        return _run(store, call.id, errand)
    except NotSentError as error:
        return Outcome(State.UNSENT, str(error))
    except NoReplyError as error:
        return Outcome(State.UNKNOWN, str(error))
    except Exception as error:
        log.error("reply_not_read", operation_id=call.id, **describe(error))
        return Outcome(State.UNKNOWN, "unreadable_reply")


def _run(store: Store, call_id: str, errand: Errand) -> Outcome:
    try:
        reply = store.part(http_client).exchange(errand.request, store.settings.provider_timeout_seconds)
    except ReplyTooLargeError as error:
        if not (errand.trusts_status and 200 <= error.status < 300):
            raise
        return Outcome(State.SUCCEEDED, str(error), Result(body_not_retained(call_id, State.SUCCEEDED, error.status)))
    return errand.conclude(redact(reply, errand.secrets))
