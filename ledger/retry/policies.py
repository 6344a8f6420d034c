"""The policy table: how each kind of work treats keys. Data only."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ledger.store.clock import DAY, MINUTE


@dataclass(frozen=True, slots=True)
class Policy:
    # Stored in each row and mixed into each key's hash, so it never changes.
    name: str
    # An application can turn "optional" into "required".
    key: Literal["optional", "required"]
    # The facts of a request that scope its key, and those that a repeat must match.
    namespace: tuple[str, ...]
    fingerprint: tuple[str, ...]
    # The code for a call that is still running, or whose outcome is unknown.
    indeterminate_code: str
    # The status of a repeated failure, where it is not the original one.
    failure_replay_status: int | None = None
    # Ordinary job queues redeliver after an hour, and people retry the next morning.
    success_retention_ms: int = DAY
    failure_retention_ms: int = 15 * MINUTE


EMAIL = Policy(
    name="email",
    key="optional",
    namespace=("application", "provider"),
    fingerprint=("environment", "payload"),
    indeterminate_code="mail_send_indeterminate",
    failure_replay_status=409,
)
SMS = Policy(
    name="sms",
    key="optional",
    namespace=("application", "provider", "environment"),
    fingerprint=("environment", "payload"),
    indeterminate_code="sms_send_indeterminate",
)

POLICIES: Mapping[str, Policy] = {policy.name: policy for policy in (EMAIL, SMS)}

RETENTION_MAX_MS = 30 * DAY
# The caller never saw a result that was settled out of `unknown`, and may be slow to come back for it.
DOUBTED_RETENTION_MS = 7 * DAY
HISTORY_RETENTION_MS = 30 * DAY
