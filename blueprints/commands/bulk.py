"""Acting on many operations: count, ask, then work through them a page at a time.

Each page commits by itself, and a call that is done no longer matches, so running the command again resumes it.
"""

import time
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import click

from blueprints.commands.management import as_text, fail_after_report, note
from ledger.access.audit import Actor
from ledger.calls.call import Call
from ledger.calls.resending import resend, resendable
from ledger.calls.resolution import Ruling, resolve
from ledger.calls.selection import PAGE_ROWS, Selection, count_calls, pages_of_calls
from ledger.store.clock import iso
from ledger.store.store import Store
from schemas.errors import ApiError
from workers.sends import proven_send

BATCHES_PER_SECOND = 5
SLOT_WAIT_SECONDS = 0.2
PROGRESS_SECONDS = 1

_ADVICE = {
    "provider_paused": "the provider is paused. Run `onceward providers resume`, then this again.",
    "application_halted": "the application is held. Run `onceward apps release`, then this again.",
    "attempt_still_owned": "their worker has reported nothing. Once it is certainly dead, add --worker-is-dead.",
}


class _Progress:
    def __init__(self, verb: str, groups: list[dict[str, Any]]) -> None:
        self._verb, self._groups = verb, groups
        self.total = sum(group["operations"] for group in groups)
        self.done = 0
        self._skipped: Counter[str] = Counter()
        self._shown_at = 0.0

    def confirm(self, question: str, *, yes: bool, dry_run: bool) -> bool:
        if self.total:
            note(
                as_text(
                    [
                        {name: value for name, value in group.items() if name != "worker_silent"}
                        for group in self._groups
                    ]
                )
            )
            if not (yes or dry_run):
                click.confirm(question.format(count=f"{self.total:,}"), abort=True, err=True)
            if dry_run:
                note("This is a dry run, so nothing has changed.")
        return bool(self.total) and not dry_run

    def count(self, answers: list[Any]) -> None:
        refusals = [answer.code for answer in answers if isinstance(answer, ApiError)]
        self.done += len(answers) - len(refusals)
        self._skipped.update(refusals)
        if time.monotonic() - self._shown_at > PROGRESS_SECONDS:
            self._shown_at = time.monotonic()
            note(f"{self.done:,} of {self.total:,} {self._verb}")

    def summary(self) -> dict[str, Any]:
        for code, count in self._skipped.items():
            note(f"{count:,} skipped: {_ADVICE.get(code, 'they changed after they were counted.')}")
            if code in _ADVICE:
                fail_after_report()
        return {"matched": self.total, self._verb: self.done, "skipped": dict(self._skipped)}


def resolve_all(store: Store, selection: Selection, ruling: Ruling, *, yes: bool, dry_run: bool) -> dict[str, Any]:
    # A call that becomes unknown after the count, or again on a later attempt, is not one that was examined.
    examined_at = min(selection.unknown_before or store.now(), store.now())
    selection = replace(selection, unknown_before=examined_at)
    groups = count_calls(store, selection)
    progress = _Progress("resolved", groups)
    if ruling.verdict == "not-sent" and (silent := sum(group["worker_silent"] for group in groups)):
        fate = "You say that it is dead." if ruling.worker_is_dead else "They will be skipped without --worker-is-dead."
        note(f"For {silent:,} of these, the worker has reported nothing and could still send. {fate}")
    if progress.confirm(f"Resolve {{count}} operations as {ruling.verdict}?", yes=yes, dry_run=dry_run):
        note(f"If this is interrupted, run it again with --unknown-before {iso(examined_at)}")
        for page in pages_of_calls(store, selection):
            attempts = {call.id: call.attempt for call in page}
            progress.count(
                list(resolve(store, selection.scope, attempts, ruling, partial(proven_send, store)).values())
            )
    return progress.summary()


def resend_all(
    store: Store, actor: Actor, selection: Selection, rate: float, *, yes: bool, dry_run: bool
) -> dict[str, Any]:
    counted = resendable(store.now())
    progress = _Progress("resent", count_calls(store, selection, *counted))
    if not progress.total:
        note("Nothing here can be resent: it is not unsent, has expired, is past its Send-Before, or had no key.")
    if progress.confirm(f"Resend {{count}} operations, {rate:g} a second?", yes=yes, dry_run=dry_run):
        size = min(max(int(rate / BATCHES_PER_SECOND), 1), PAGE_ROWS)
        for page in pages_of_calls(store, selection, *counted):
            for start in range(0, len(page), size):
                _resend_batch(store, actor, page[start : start + size], rate, progress)
    return progress.summary()


def _resend_batch(store: Store, actor: Actor, batch: list[Call], rate: float, progress: _Progress) -> None:
    while batch:
        began, done_before = time.monotonic(), progress.done
        answers = resend(store, actor, batch)
        crowded = {
            name for name, answer in answers.items() if answer and answer.code == "provider_concurrency_exceeded"
        }
        progress.count([answer for name, answer in answers.items() if name not in crowded])
        batch = [call for call in batch if call.id in crowded]
        pause_seconds = (progress.done - done_before) / rate - (time.monotonic() - began)
        time.sleep(max(pause_seconds, SLOT_WAIT_SECONDS if batch else 0))
