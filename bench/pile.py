"""A pile of unknown sends, and how recovery fares beside it."""

import json
import os
import time

from ledger.access.callers import caller_with_key_id
from ledger.calls.call import new_call
from ledger.calls.changes import changing
from ledger.calls.lookup import read_call
from ledger.calls.results import Outcome, seal_payload
from ledger.calls.states import State
from ledger.retry.policies import EMAIL
from tests.fakes.samples import payload
from tests.harness.servers import eventually


def _add(changes, caller, provider):
    call = new_call(caller, EMAIL, provider, os.urandom(32), changes.now)
    changes.add(call, seal_payload(changes.store.sealer, call.id, json.dumps(payload(provider)).encode()))
    return call


def leave_unknown(gateway, app, count):
    """Written through the ledger, because over HTTP the provider would be paused after five."""
    caller = caller_with_key_id(gateway.store, app.key_id)
    with changing(gateway.store) as changes:
        for _ in range(count):
            call = _add(changes, caller, "postmark")
            call.attempt = 1
            changes.move(call, Outcome(State.STARTED))
            changes.move(call, Outcome(State.UNKNOWN, "timeout"))


def time_recovery(gateway, app):
    """Seconds until a call whose job was lost has been sent."""
    caller = caller_with_key_id(gateway.store, app.key_id)
    with changing(gateway.store) as changes:
        call = _add(changes, caller, "resend")
        call.recover_at = changes.now
    began = time.monotonic()
    eventually(lambda: read_call(gateway.store, call.id).state == State.SUCCEEDED)
    return time.monotonic() - began
