"""Accepting a call, when commits fail and when others race it."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest
from sqlalchemy import select

from ledger.access.keys import revoke_key
from ledger.calls import submission
from ledger.calls.attempts import record_outcome, start_attempt
from ledger.calls.holds import place_hold, release_hold
from ledger.calls.recovery import doubt_overdue
from ledger.calls.results import Outcome
from ledger.calls.retention import erase_expired, erase_if_expired
from ledger.calls.states import State
from ledger.calls.tables import call_events, call_payloads, calls
from ledger.retry.claims import Claim
from ledger.store.clock import DAY, MINUTE
from ledger.store.store import Store
from tests.fakes import provider as fake
from tests.harness.callers import ASYNC, at_once
from tests.harness.faults import (
    Pause,
    await_lock_waiter,
    behind,
    count,
    lose_acknowledgement,
    lose_commit,
    next_commit,
    row_locks,
)
from tests.harness.servers import eventually, free_port
from workers.calls import perform


def unsent_call(app, provider):
    app.set_provider("resend", f"http://127.0.0.1:{free_port()}")
    call_id = app.send().id
    app.set_provider("resend", provider.url)
    return call_id


def test_sql_picks_one_winner_with_no_help_from_claims(app, provider, monkeypatch):
    monkeypatch.setattr(submission, "take_claim", lambda store, key_hash: Claim("worthless", "claim"))

    answers = at_once(40, lambda _: app.send(headers={"Prefer": "wait=20"}))

    assert {(answer.status, answer.body) for answer in answers} == {(200, answers[0].body)}
    assert ([answer.replayed for answer in answers].count(False), provider.count, app.used) == (1, 1, 1)


def test_a_paused_claim_holder_neither_sends_nor_frees_its_successors_claim(rig, app, provider, monkeypatch):
    paused, resume, real_admit = threading.Event(), threading.Event(), submission.admit

    def slow_admit(store, applicant):
        monkeypatch.setattr(submission, "admit", real_admit)
        paused.set()
        resume.wait(20)
        return real_admit(store, applicant)

    monkeypatch.setattr(submission, "admit", slow_admit)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(app.send)
        paused.wait(10)
        [claim] = rig.redis.client.keys("onceward:claim:*")
        rig.redis.client.pexpire(claim, 50)
        successor = app.send()
        rig.redis.client.set(claim, "a third owner")
        resume.set()

    assert (successor.replayed, slow.result().replayed, slow.result().body) == (False, True, successor.body)
    assert (provider.count, rig.redis.client.get(claim)) == (1, b"a third owner")


def test_a_failed_commit_is_no_success_and_sends_nothing(rig, app, provider):
    with next_commit(rig.store, lose_commit):
        answer = app.send()

    assert answer.error == (503, "temporarily_unavailable", "same_key")
    assert (rig.queued(), count(rig, calls), app.used) == (0, 0, 0)
    assert (app.send().status, provider.count) == (200, 1)


@pytest.mark.parametrize(("key", "advice"), [("k", "same_key"), (None, "reconcile")])
def test_a_commit_in_doubt_is_safe_to_repeat_only_under_a_key(rig, app, provider, key, advice):
    with next_commit(rig.store, lose_acknowledgement):
        answer = app.send(key=key)
    rig.advance(MINUTE)
    rig.sweep()

    assert answer.error == (503, "temporarily_unavailable", advice)
    app.await_state(app.send().id if key else answer.json["operation_id"], "succeeded")
    assert (provider.count, app.used) == (1, 1)


def test_no_job_exists_before_its_row_has_committed(rig, app, provider):
    pause = Pause()
    with ThreadPoolExecutor() as pool, next_commit(rig.store, pause):
        sending = pool.submit(app.send)
        pause.reached.wait(10)
        jobs_before_commit = rig.redis.client.keys("rq:job:*")
        pause.resume.set()

    assert (jobs_before_commit, sending.result().status, provider.count) == ([], 200, 1)


def test_one_broken_call_does_not_fail_the_rest_of_its_batch(app, provider, monkeypatch):
    real_seal, broken = submission.seal_payload, b"break me"
    monkeypatch.setattr(
        submission, "seal_payload", lambda *given: object() if broken in given[2] else real_seal(*given)
    )

    answers = at_once(30, lambda n: app.send(key=str(n), text=broken.decode() if n % 10 == 0 else "fine"))

    assert [answer.status for answer in answers] == [500 if n % 10 == 0 else 200 for n in range(30)]
    assert provider.count == app.used == 27


def test_racing_retries_of_an_unsent_call_send_once(app, provider):
    call_id = unsent_call(app, provider)

    answers = at_once(20, lambda _: app.send(headers={"Prefer": "wait=20"}))

    assert ({(answer.status, answer.id) for answer in answers}, provider.count, app.used) == ({(200, call_id)}, 1, 1)


def test_an_unsent_call_that_loses_its_key_after_the_look_up_is_not_revived(rig, app, provider, monkeypatch):
    call_id, real_admit = unsent_call(app, provider), submission.admit

    def admit_after_cleanup(store, applicant):
        rig.advance(15 * MINUTE)
        assert erase_expired(store, 10) == 1
        return real_admit(store, applicant)

    monkeypatch.setattr(submission, "admit", admit_after_cleanup)
    answer = app.send()

    assert (answer.status, answer.id != call_id, app.state(call_id), provider.count) == (200, True, "unsent", 1)


def test_cleanup_tests_the_expiry_again_when_it_writes(rig, app, provider):
    call_id = unsent_call(app, provider)
    rig.stop_worker()
    app.send(headers=ASYNC)

    with rig.store.database.transaction() as connection:
        assert erase_if_expired(connection, [call_id], rig.store.now() + DAY) == 0
    assert count(rig, call_payloads) == 1


def test_contents_go_at_expiry_and_history_after_thirty_days(rig, app, provider):
    provider.script(fake.server_error)
    unknown, sent = app.send(key="unknown"), app.send(key="sent")

    rig.advance(30 * DAY - MINUTE)
    rig.sweep()
    kept = rig.store.database.row(select(calls).where(calls.c.id == sent.id))
    assert (kept.key_hash, kept.fingerprint, kept.sealed_result, count(rig, call_payloads)) == (None, None, None, 1)
    assert app.operation(sent.id)["message_id"] == sent.json["message_id"]
    rig.advance(MINUTE)
    rig.sweep()

    assert app.get(f"/operations/{sent.id}").status == 404
    assert (app.state(unknown.id), count(rig, call_events)) == ("unknown", 3)


def test_a_hold_refuses_new_calls_stops_waiting_ones_and_lets_replays_through(rig, app, provider):
    sent = app.send(key="sent")
    rig.stop_worker()
    waiting = app.send(key="waiting", headers=ASYNC)

    assert place_hold(rig.store, app.actor, app.name, "incident") == 1
    assert app.send(key="new").error == (409, "application_halted", "same_key")
    assert app.send(key="sent").body == sent.body
    release_hold(rig.store, app.actor, app.name)
    rig.start_worker()

    assert app.send(key="waiting").error == (409, "application_halted", "new_key")
    assert (app.send(key="new").status, app.state(waiting.id), provider.count, app.used) == (200, "failed", 2, 3)


@row_locks
def test_a_hold_waits_for_an_admission_and_then_stops_it(rig, app):
    rig.stop_worker()

    accepted, stopped = behind(
        rig, lambda: app.send(headers=ASYNC), lambda: place_hold(rig.store, app.actor, app.name, "-")
    )

    assert (stopped, app.state(accepted.id)) == (1, "failed")


@row_locks
def test_an_admission_waits_for_a_hold_and_is_then_refused(rig, app):
    _, refused = behind(rig, lambda: place_hold(rig.store, app.actor, app.name, "-"), app.send)

    assert (refused.json["code"], app.used) == ("application_halted", 0)


@row_locks
def test_a_start_waits_for_a_hold_and_then_does_not_send(rig, app, provider):
    rig.stop_worker()
    call_id = app.send(headers=ASYNC).id

    behind(rig, lambda: place_hold(rig.store, app.actor, app.name, "-"), lambda: perform(rig.store, call_id))

    assert (provider.count, app.state(call_id)) == (0, "failed")


@row_locks
def test_a_stream_of_starts_cannot_keep_a_hold_waiting(rig, app, provider):
    rig.stop_worker()
    first, second = (app.send(key=key, headers=ASYNC).id for key in "ab")
    other_worker, pause = Store(rig.store.settings), Pause()

    with closing(other_worker.database), ThreadPoolExecutor() as pool, next_commit(rig.store, pause):
        pool.submit(start_attempt, rig.store, first)
        pause.reached.wait(10)
        pool.submit(place_hold, rig.store, app.actor, app.name, "-")
        await_lock_waiter(rig.store)
        later = pool.submit(start_attempt, other_worker, second)
        wait([later], 0.5)
        pause.resume.set()

    assert (later.result(), app.state(second)) == (None, "failed")


def test_a_start_checks_the_hold_itself(rig, app, provider):
    rig.stop_worker()
    app.set_provider("resend", f"http://127.0.0.1:{free_port()}")
    call_id = app.send(headers=ASYNC).id
    attempt = start_attempt(rig.store, call_id)
    place_hold(rig.store, app.actor, app.name, "placed while the first attempt was connecting")
    record_outcome(rig.store, attempt.ticket, Outcome(State.UNSENT, "connect_failed"))
    app.set_provider("resend", provider.url)
    rig.advance(MINUTE)

    perform(rig.store, call_id)

    assert (provider.count, app.history(call_id)[-2:]) == (0, ["admitted", "failed"])


@row_locks
def test_an_admission_waits_for_a_revocation_and_is_then_refused(rig, app, provider):
    _, refused = behind(rig, lambda: revoke_key(rig.store, app.actor, app.key_id), app.send)

    assert (refused.status, provider.count) == (401, 0)


@row_locks
def test_recovery_leaves_a_call_whose_outcome_is_being_recorded(rig, app):
    rig.stop_worker()
    call_id = app.send(headers=ASYNC).id
    attempt, pause = start_attempt(rig.store, call_id), Pause()
    rig.advance(MINUTE)

    with ThreadPoolExecutor() as pool, next_commit(rig.store, pause):
        pool.submit(record_outcome, rig.store, attempt.ticket, Outcome(State.SUCCEEDED, "accepted"))
        pause.reached.wait(10)
        doubted = doubt_overdue(rig.store, 10)
        pause.resume.set()

    assert (doubted, doubt_overdue(rig.store, 10), app.state(call_id)) == (0, 0, "succeeded")


def test_a_duplicate_that_waited_is_authorised_again(rig, app, provider, release):
    provider.script(fake.hold(release))
    call_id = app.send(headers=ASYNC).id

    with ThreadPoolExecutor() as pool:
        duplicate = pool.submit(app.send, headers={"Prefer": "wait=20"})
        eventually(lambda: call_id in rig.store.part(submission.Wakeups)._bells)
        revoke_key(rig.store, app.actor, app.key_id)
        with pytest.raises(TimeoutError):
            duplicate.result(0.05)
        release.set()

    assert duplicate.result().status == 401
