"""Builds the requests of relays and guards, and judges their replies by status."""

import msgspec

from ledger.calls.call import Call, account_address
from ledger.calls.results import Outcome, Result
from ledger.calls.states import State
from schemas.accounts import Account
from schemas.messages import Forward, Reply, keep_headers
from schemas.upstreams import REPLY_HEADERS, passed_headers, stored_secrets
from workers.errand import Errand
from workers.providers.base import Ask
from workers.providers.relays import RELAYS
from workers.redaction import redact

# The upstream turned us away before it looked at the request, so the same key may try again.
_TURNED_AWAY = frozenset({401, 403, 429})
# These follow work that was done. The other redirects ask for the request to be made elsewhere.
_SEE_RESULT = frozenset({302, 303, 304})

_decoder = msgspec.msgpack.Decoder(Forward)


def pack_forward(forward: Forward) -> bytes:
    return msgspec.msgpack.encode(forward)


def unpack_forward(payload: bytes) -> Forward:
    return _decoder.decode(payload)


def relay_errand(call: Call, payload: bytes, account: Account, ask: Ask) -> Errand:
    relay, forward = RELAYS[account_address(call, call.provider).name], unpack_forward(payload)
    request = relay.build(forward, account, call.environment, ask)
    secrets = [*account.secrets, request.headers.get("authorization", "").removeprefix("Bearer ")]

    def conclude(reply: Reply) -> Outcome:
        answer = relay.read(forward, request, reply)
        if answer.body is not reply.body:
            # Translating a body undoes escapes, which may have hidden a secret from the first pass.
            answer = redact(answer, secrets)
        # Even a 5xx is passed on: it carries the provider's own advice on its key.
        return _by_status(answer.status, Result(answer))

    return Errand(request, secrets, conclude, trusts_status=True)


def upstream_errand(call: Call, payload: bytes, account: Account, ask: Ask) -> Errand:
    upstream = account.credentials
    request = unpack_forward(payload).to(str(account.base_url), upstream["headers"])

    describes_body = {"content-length"} if request.method == "HEAD" else set()

    def conclude(reply: Reply) -> Outcome:
        result = Result(keep_headers(reply, REPLY_HEADERS | passed_headers(upstream) | describes_body))
        outcome = _by_status(reply.status, result)
        if not call.rules.replays:
            return outcome
        if reply.status in _TURNED_AWAY:
            return Outcome(State.UNSENT, outcome.reason, result)
        return Outcome(State.UNKNOWN, outcome.reason) if outcome.state is State.UNKNOWN else outcome

    return Errand(request, stored_secrets(upstream, str(account.base_url)), conclude, trusts_status=True)


def _by_status(status: int, result: Result) -> Outcome:
    if 200 <= status < 300 or status in _SEE_RESULT:
        state = State.SUCCEEDED
    else:
        state = State.FAILED if 300 <= status < 500 and status != 408 else State.UNKNOWN
    return Outcome(state, f"http_{status}", result)
