"""A hold refuses an application's new calls and stops those not yet started. Replays go on."""

from sqlalchemy import Connection, text, update

from ledger.access.applications import find_application
from ledger.access.audit import Actor, audit
from ledger.access.tables import applications
from ledger.calls.call import SELECT_CALLS, Call
from ledger.calls.changes import Changes, changing
from ledger.calls.results import Outcome, Result
from ledger.calls.states import State
from ledger.calls.tables import IS_IN_FLIGHT, calls
from ledger.store.locks import queue_for_authority
from ledger.store.store import Store
from schemas.errors import ApiError, Retry
from schemas.messages import error_reply

HALTED = "halted"


def halted() -> ApiError:
    message = "This application is halted until a person releases it. Nothing was sent."
    return ApiError("application_halted", message, retry_after_seconds=60)


def stop_call(changes: Changes, call: Call) -> None:
    message = "The application was halted before this call started. Nothing was sent."
    error = ApiError("application_halted", message, retry=Retry.NEW_KEY, operation_id=call.id, state=State.FAILED)
    changes.move(call, Outcome(State.FAILED, HALTED, Result(error_reply(error))))


def place_hold(store: Store, actor: Actor, application: str, reason: str) -> int:
    """Returns how many calls it stopped. Once it has returned, no call of the application starts."""
    application_id = find_application(store, actor, application)
    own_in_flight = SELECT_CALLS.where(calls.c.application_id == application_id, text(IS_IN_FLIGHT))
    with changing(store) as changes:
        # Waits for every admission and start that has read the application as free.
        _set_hold(changes.connection, application_id, changes.now)
        in_flight = changes.lock_matching(own_in_flight.order_by(calls.c.id).with_for_update())
        waiting = [call for call in in_flight if call.state == State.ADMITTED]
        for call in waiting:
            stop_call(changes, call)
        changes.audit(actor, "application.held", application=application, reason=reason)
    return len(waiting)


def release_hold(store: Store, actor: Actor, application: str) -> None:
    application_id = find_application(store, actor, application)
    with store.database.transaction() as connection:
        _set_hold(connection, application_id, None)
        audit(store, connection, actor, "application.released", application=application)


def _set_hold(connection: Connection, application_id: str, held_at: int | None) -> None:
    queue_for_authority(connection, [application_id], to_change=True)
    connection.execute(update(applications).where(applications.c.id == application_id).values(held_at=held_at))
