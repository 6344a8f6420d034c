"""The policy table: how each kind of work treats keys. Data only."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from ledger.store.clock import DAY, HOUR, MINUTE


@dataclass(frozen=True, slots=True)
class Policy:
    # Stored in each row and mixed into each key's hash, so it never changes.
    name: str
    # An application can turn "optional" into "required".
    key: Literal["optional", "required", "none"]
    # The facts of a request that scope its key, and those that a repeat must match.
    namespace: tuple[str, ...]
    fingerprint: tuple[str, ...]
    # The code for a call that is still running, or whose outcome is unknown.
    indeterminate_code: str = "internal_error"
    # The status of a repeated failure, where it is not the original one.
    failure_replay_status: int | None = None
    # If not, nothing is kept for a repeat: the retention is fixed, and bodies go once answered, even from `unknown`.
    replays: bool = True
    # Whether it can change something outside, so that its outcome is worth an event and its doubts a pause.
    has_effects: bool = True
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
GUARD = Policy(
    name="guard",
    key="optional",
    namespace=("application", "provider", "environment"),
    fingerprint=("method", "path", "query", "headers", "body"),
    indeterminate_code="guard_indeterminate",
)
RELAY = Policy(
    name="relay",
    key="none",
    namespace=(),
    fingerprint=(),
    indeterminate_code="relay_indeterminate",
    replays=False,
    success_retention_ms=15 * MINUTE,
)
RELAY_READ = replace(RELAY, name="relay_read", has_effects=False)
GUARD_READ = replace(RELAY, name="guard_read", indeterminate_code="guard_indeterminate", has_effects=False)
DISCLOSURE = Policy(
    name="disclosure",
    key="required",
    namespace=("application",),
    fingerprint=(),
    replays=False,
    has_effects=False,
    # Longer than a signature lives: five minutes each side of its timestamp.
    success_retention_ms=11 * MINUTE,
)

POLICIES: Mapping[str, Policy] = {
    policy.name: policy for policy in (EMAIL, SMS, GUARD, RELAY, RELAY_READ, GUARD_READ, DISCLOSURE)
}

# The providers whose records can be searched, and for how long after a send became unknown that is of use.
SEARCH_FOR_MS: Mapping[str, int] = {"postmark": 45 * DAY, "twilio": HOUR}

RETENTION_MAX_MS = 30 * DAY
# The caller never saw a result that was settled out of `unknown`, and may be slow to come back for it.
DOUBTED_RETENTION_MS = 7 * DAY
HISTORY_RETENTION_MS = 30 * DAY
