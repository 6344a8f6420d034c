"""An operator pauses or resumes one provider. Unlike a hold, a pause keeps the waiting calls."""

from sqlalchemy import select, text

from ledger.access.applications import find_application
from ledger.access.audit import Actor
from ledger.access.tables import applications
from ledger.access.vault import read_entry
from ledger.calls.call import SELECT_CALLS, account_address
from ledger.calls.changes import changing
from ledger.calls.gates import Lane
from ledger.calls.states import State
from ledger.calls.tables import IS_IN_FLIGHT, calls
from ledger.store.store import Store
from schemas.errors import ApiError

# The rest are left to the next sweep.
DISPATCH_AT_ONCE_MAX = 2000


def set_paused(store: Store, actor: Actor, application: str, environment: str, provider: str, paused: bool) -> None:
    """Once a pause has returned, no call to the provider starts."""
    lane = Lane(find_application(store, actor, application), environment, provider)
    if read_entry(store, account_address(lane, provider)) is None:
        raise ApiError("not_found", f"{application} has no credentials for {provider} in {environment}.")
    with changing(store) as changes:
        # Waits for every admission and start that has seen the gate open.
        owner = select(applications.c.id).where(applications.c.id == lane.application_id)
        changes.connection.execute(owner.with_for_update(key_share=True))
        changes.gates.set_paused(lane, paused)
        action = "provider.paused" if paused else "provider.resumed"
        changes.audit(actor, action, application=application, environment=environment, provider=provider)
    if not paused:
        _dispatch_held(store, lane)


def _dispatch_held(store: Store, lane: Lane) -> None:
    in_lane = [calls.c[name] == value for name, value in lane._asdict().items()]
    held = SELECT_CALLS.where(*in_lane, text(IS_IN_FLIGHT), calls.c.state == State.ADMITTED.value)
    with changing(store) as changes:
        for call in changes.lock_matching(held.limit(DISPATCH_AT_ONCE_MAX).with_for_update(skip_locked=True)):
            changes.dispatch(call)
