"""What differs between kinds of call, as a worker sees it: the request to make, and what its reply means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ledger.calls.results import Outcome
from schemas.messages import Reply, Request


@dataclass(frozen=True, slots=True, repr=False)
class Errand:
    request: Request
    # Masked wherever the reply quotes them.
    secrets: Sequence[str]
    conclude: Callable[[Reply], Outcome]
    # Where the status alone settles the call, a body too large to read need not leave it unknown.
    trusts_status: bool = False
