"""A person's ruling on an unknown call, and its races with workers, events and other people."""

from collections import Counter
from functools import partial

import pytest

from ledger.access.audit import list_audit
from ledger.calls.attempts import record_outcome, start_attempt
from ledger.calls.call import account_address
from ledger.calls.evidence import record_evidence
from ledger.calls.lookup import read_call
from ledger.calls.results import Outcome
from ledger.calls.states import State
from ledger.store.clock import DAY, MINUTE
from schemas.evidence import Evidence
from tests.fakes import provider as fake
from tests.fakes.samples import EMAIL, PROVIDERS
from tests.harness.callers import ASYNC, at_once
from workers.sends import proven_send


@pytest.fixture
def app(app):
    return app.with_key(allow=["resolve"])


@pytest.fixture
def unknown(app, provider):
    provider.script(fake.reset)
    return app.send().id


@pytest.fixture
def abandoned(rig, app):
    """An attempt whose worker has gone quiet."""
    rig.stop_worker()
    attempt = start_attempt(rig.store, app.send(headers=ASYNC).id)
    rig.advance(MINUTE)
    rig.sweep()
    rig.start_worker()
    return attempt.ticket


def rule(app, call_id, verdict, attempt=1, **extra):
    return app.request(
        "POST", f"/operations/{call_id}/resolve", {"attempt": attempt, "as": verdict, "reason": "checked", **extra}
    )


def prove(rig, call_id, message_id="m-1", kind="delivered"):
    call = read_call(rig.store, call_id)
    evidence = Evidence(kind, f"{kind}-{message_id}", call_id, message_id)
    record_evidence(
        rig.store, account_address(call, call.provider), evidence, "callback", partial(proven_send, rig.store)
    )


@pytest.mark.parametrize("name", PROVIDERS)
def test_sent_replays_as_a_success_for_a_week(rig, app, provider, name):
    provider.script(fake.reset)
    call_id = app.send(name).id

    ruled = rule(app, call_id, "sent", message_id="m-7")
    rig.advance(7 * DAY - MINUTE)
    rig.sweep()
    replay = app.send(name)

    assert ruled.json["history"][-1]["detail"] == {"actor": app.key_id, "reason": "checked"}
    assert (replay.status < 300, replay.replayed, b"m-7" in replay.body, provider.count) == (True, True, True, 1)
    assert name not in EMAIL or replay.json["status"] == "sent"
    assert (
        list_audit(rig.store, app.actor, 1)[0].items()
        >= {"action": "operation.resolved", "as": "sent", "reason": "checked"}.items()
    )


def test_a_guard_ruled_sent_replays_as_done_without_a_body(app, provider):
    app.set_upstream("chat", provider.url)
    post = partial(app.with_key(allow=["guard:chat"]).request, "POST", "/guard/chat/x", key="k")
    provider.script(fake.reset)

    rule(app, post().id, "sent")

    assert (post().status, post().json["code"], provider.count) == (200, "body_not_retained", 1)


def test_not_sent_lets_the_key_try_again_at_no_charge(app, provider, unknown):
    assert rule(app, unknown, "not-sent").json["state"] == "unsent"

    assert (app.send().status, app.send().id, app.used, provider.count) == (200, unknown, 1, 2)


def test_a_ruling_on_an_earlier_attempt_is_refused(app, provider, unknown):
    rule(app, unknown, "not-sent")
    provider.script(fake.reset)
    app.send()

    assert rule(app, unknown, "not-sent", attempt=1).error == (409, "attempt_mismatch", "reconcile")
    assert (app.state(unknown), rule(app, unknown, "sent", attempt=2).status) == ("unknown", 200)


def test_not_sent_needs_the_workers_word_or_its_death(app, abandoned):
    assert rule(app, abandoned.call_id, "not-sent").json["code"] == "attempt_still_owned"
    assert rule(app, abandoned.call_id, "not-sent", worker_is_dead=True).json["state"] == "unsent"


def test_of_many_rulings_and_an_event_one_wins(rig, app, unknown):
    def act(number):
        return prove(rig, unknown) if number == 0 else rule(app, unknown, ("sent", "not-sent")[number % 2]).status

    statuses = Counter(at_once(12, act)[1:])

    history = app.operation(unknown)["history"]
    assert statuses[200] == sum(line["reason"] == "operator" for line in history) <= 1
    assert (statuses[200] + statuses[409], app.state(unknown)) == (11, "succeeded")
    assert app.operation(unknown)["contradicted"] is ("unsent" in app.history(unknown))


def test_proof_after_not_sent_settles_the_call_and_is_flagged(rig, app, cli, provider, unknown):
    rule(app, unknown, "not-sent")

    prove(rig, unknown)

    assert (app.send().replayed, provider.count, app.operation(unknown)["contradicted"]) == (True, 1, True)
    assert list_audit(rig.store, app.actor, 1)[0]["action"] == "operation.contradicted"
    assert "WARNING" in cli.run("operations list --state unknown").stderr
    assert [each["operation_id"] for each in cli("operations list --contradicted")] == [unknown]


@pytest.mark.parametrize("is_second_message", [False, True])
def test_after_a_resend_only_proof_of_another_message_is_flagged(rig, app, unknown, is_second_message):
    rule(app, unknown, "not-sent")
    resent = app.send()

    prove(rig, unknown, "the-first-message" if is_second_message else resent.json["message_id"])

    assert (app.operation(unknown)["contradicted"], app.send().body) == (is_second_message, resent.body)


@pytest.mark.parametrize(("verdict", "truth"), [("not-sent", State.SUCCEEDED), ("sent", State.UNSENT)])
def test_a_worker_thought_dead_can_contradict_the_operator(rig, app, abandoned, verdict, truth):
    rule(app, abandoned.call_id, verdict, worker_is_dead=True)

    record_outcome(rig.store, abandoned, Outcome(truth))

    assert (app.state(abandoned.call_id), app.operation(abandoned.call_id)["contradicted"]) == ("succeeded", True)


def test_proof_of_another_id_than_the_operators_is_flagged(rig, app, unknown):
    rule(app, unknown, "sent", message_id="a-typo")

    prove(rig, unknown)

    assert app.operation(unknown)["history"][-1]["reason"] == "another_message_id"


def test_a_hint_is_shown_and_not_acted_on(rig, app, unknown):
    prove(rig, unknown, kind="hint"), prove(rig, unknown, kind="hint")

    assert (app.state(unknown), app.history(unknown).count("hint")) == ("unknown", 1)


@pytest.mark.parametrize(
    "change",
    [
        {"reason": " "},
        {"reason": None},
        {"attempt": "1"},
        {"attempt": 10**30},
        {"as": "maybe"},
        {"worker_is_dead": "no"},
    ],
)
def test_a_bad_ruling_names_its_field(app, unknown, change):
    refused = app.request(
        "POST", f"/operations/{unknown}/resolve", {"attempt": 1, "as": "sent", "reason": "checked"} | change
    )

    assert (refused.status, refused.json["fields"].keys(), app.state(unknown)) == (400, change.keys(), "unknown")


def test_only_a_key_with_the_capability_in_the_same_environment_may_rule_or_list(rig, app, provider, unknown):
    many = {"operations": [{"operation_id": unknown, "attempt": 1}], "as": "sent", "reason": "checked"}

    assert (rule(app.with_key(), unknown, "sent").status, app.with_key().get("/operations").status) == (403, 403)
    for stranger in (app.with_key("staging", allow=["resolve"]), rig.new_app().with_key(allow=["resolve"])):
        assert (rule(stranger, unknown, "sent").status, stranger.get("/operations").json["operations"]) == (404, [])
        assert stranger.request("POST", "/operations/resolve", many).json["refused"][0]["code"] == "not_found"
    assert app.request("POST", "/operations/resolve", many).json == {"resolved": [unknown], "refused": []}


def test_the_http_list_filters_and_pages(app, unknown):
    sent = [app.send(key=str(n), headers={"Operation-Label": "spring"}).id for n in range(3)]

    first = app.get("/operations?label=spring&limit=2").json
    second = app.get(f"/operations?label=spring&before={first['next']}").json

    assert [each["operation_id"] for each in first["operations"] + second["operations"]] == sent[::-1]
    assert [each["operation_id"] for each in app.get("/operations?state=unknown").json["operations"]] == [unknown]
    assert {app.get(f"/operations?{query}").status for query in ("stat=unknown", "since=soon", "provider=%00")} == {400}
