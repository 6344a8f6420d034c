"""A call's states, and the only moves between them."""

from collections.abc import Mapping
from enum import StrEnum


class State(StrEnum):
    # Accepted and charged. A worker starts it, its deadline makes it unsent, or a hold fails it.
    ADMITTED = "admitted"
    # One attempt owns it, and may be sending. That owner settles it, or recovery declares it unknown.
    STARTED = "started"
    # It may have taken effect. Its owner, evidence or an operator settles it. Time never does.
    UNKNOWN = "unknown"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    # Certainly not sent, so the same key may admit it again.
    UNSENT = "unsent"


IN_FLIGHT = frozenset({State.ADMITTED, State.STARTED})
SETTLED = frozenset({State.SUCCEEDED, State.FAILED, State.UNSENT})

# Proof of acceptance leads to SUCCEEDED from everywhere.
MOVES: Mapping[State, frozenset[State]] = {
    State.ADMITTED: SETTLED | {State.STARTED},
    State.STARTED: SETTLED | {State.UNKNOWN},
    State.UNKNOWN: SETTLED,
    State.UNSENT: frozenset({State.ADMITTED, State.SUCCEEDED}),
    State.FAILED: frozenset({State.SUCCEEDED}),
    State.SUCCEEDED: frozenset(),
}
