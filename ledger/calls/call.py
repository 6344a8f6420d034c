"""One call, as its row holds it."""

import msgspec
from sqlalchemy import select

from ledger.calls.states import State
from ledger.calls.tables import calls
from ledger.retry.policies import POLICIES, Policy


class Call(msgspec.Struct):
    id: str
    application_id: str
    environment: str
    policy: str
    provider: str
    created_at: int
    # How long a success is kept.
    retention_ms: int
    # Both are None once the key has been freed. A call without a key holds a generated one.
    key_hash: bytes | None
    fingerprint: bytes | None
    is_captured: bool = False
    state: str = State.ADMITTED
    # Why it is in that state: a word of ours, never the caller's or the provider's text.
    reason: str | None = None
    # The length of its history, which makes it a revision number too.
    events: int = 0
    attempt: int = 0
    # Set from an attempt's start until its owner has recorded something.
    owner_token: str | None = None
    # No caller is waiting for it or retrying it, so the gateway has to see it through.
    is_async: bool = False
    was_unknown: bool = False
    start_after: int | None = None
    start_by: int | None = None
    # When recovery next looks at it.
    recover_at: int | None = None
    settled_at: int | None = None
    # When the key is freed and the payload and result erased; then, when the history goes too.
    expires_at: int | None = None
    forget_at: int | None = None
    sealed_message_id: bytes | None = None
    sealed_result: bytes | None = None

    @property
    def rules(self) -> Policy:
        return POLICIES[self.policy]

    def holds_key(self, now: int) -> bool:
        return self.key_hash is not None and (self.expires_at is None or now < self.expires_at)

    def is_too_late_to_start(self, now: int) -> bool:
        return self.state == State.ADMITTED and self.start_by is not None and now >= self.start_by


SELECT_CALLS = select(*(calls.c[name] for name in Call.__struct_fields__))
