"""Recovery's pace, with a pile of unknowns."""

from ledger.calls import recovery
from ledger.store.clock import DAY, MINUTE
from ledger.store.queues import SEARCHES_QUEUE
from tests.fakes import provider as fake
from tests.harness.callers import ASYNC


def test_searches_begin_after_one_interval_thin_out_and_end(rig, app, provider):
    provider.script(fake.reset, fake.reset)
    app.send("postmark"), app.send("resend")
    rig.stop_worker()
    searched_at = []

    for minute in range(20):
        searched_at += [minute] * recovery.dispatch_searches(rig.store)
        rig.advance(MINUTE + 1000)

    assert (searched_at[0], 4 <= len(searched_at) <= 5) == (1, True)
    assert searched_at[-1] - searched_at[-2] > searched_at[1] - searched_at[0]
    rig.advance(45 * DAY)
    recovery.dispatch_searches(rig.store)
    rig.advance(DAY)
    assert recovery.dispatch_searches(rig.store) == 0


def test_more_searches_than_a_sweep_takes_do_not_hold_up_the_rest(rig, app, provider, monkeypatch):
    monkeypatch.setattr(recovery, "SEARCHES_PER_SWEEP_MAX", 2)
    provider.script(*[fake.reset] * 4)
    for number in range(4):
        app.send("postmark", key=str(number))
    rig.stop_worker()
    waiting = app.send(headers=ASYNC)
    rig.redis.client.flushall()
    rig.advance(2 * MINUTE)

    rig.sweep()

    assert rig.redis.client.llen(f"rq:queue:{SEARCHES_QUEUE}") == 2
    rig.start_worker()
    app.await_state(waiting.id, "succeeded")
