"""What someone on call should hear of, whatever they asked."""

from blueprints.commands.management import note
from ledger.access.audit import Actor
from ledger.calls.gates import BY_OPERATOR, paused_lanes
from ledger.calls.selection import Scope, Selection, application_names, count_calls
from ledger.calls.tables import calls
from ledger.store.clock import DAY
from ledger.store.store import Store

# Long enough to outlast a weekend, and short enough that people do not learn to ignore it.
CONTRADICTION_NEWS_MS = 3 * DAY


def note_pauses(store: Store, actor: Actor) -> None:
    for application_id, application in application_names(store, Scope(actor.organization_id)).items():
        for (environment, provider), paused_by in paused_lanes(store, application_id).items():
            cause = "by an operator" if paused_by == BY_OPERATOR else "after a run of unknowns"
            note(f"Paused {cause}. To end it: onceward providers resume {application} {provider} --env {environment}")


def note_contradictions(store: Store, scope: Scope) -> None:
    recent = calls.c.contradicted_at > store.now() - CONTRADICTION_NEWS_MS
    if count_calls(store, Selection(scope, contradicted=True), recent):
        note("WARNING: evidence has contradicted an operator. See `onceward operations list --contradicted`.")
