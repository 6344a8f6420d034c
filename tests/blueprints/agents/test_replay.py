"""Every write of the policy table, through every replay rule."""

from datetime import datetime

import pytest

from ledger.access.identities import revoke_identity_key
from ledger.agents.ownership import transfer_agent
from ledger.retry import writes
from ledger.retry.routes import ROUTES
from ledger.store.clock import DAY, MINUTE
from tests.blueprints.agents.cases import BODIES, INBOUND, WRITES, Scene, respelled, stored, with_new_key
from tests.harness.callers import at_once
from tests.harness.principals import new_member

CONFLICT = (409, "idempotency_conflict", "reconcile")
every_write = pytest.mark.parametrize("name", WRITES)


@pytest.fixture
def scene(rig):
    rig.stop_worker()
    return Scene(new_member(rig))


def essence(answer):
    kept = ("Operation-Id", "Idempotency-Expires-At", "Location", "ETag", "Content-Type")
    return answer.status, answer.body, tuple(map(answer.headers.get, kept))


def is_replay(answer):
    return answer.headers.get("Idempotency-Replayed") == "true"


def test_every_write_has_a_case():
    assert sorted(BODIES) == sorted(WRITES)


@every_write
def test_a_key_from_its_first_use_to_its_expiry(rig, scene, name):
    owner, request, life = scene.owner, scene.request(name), 7 * DAY if name == INBOUND else DAY
    request.body |= {"unknown": [1, 2], "other": None}
    before = stored(rig)

    first = request.by(owner, "k")

    after = stored(rig)
    assert (first.status < 300, first.replayed, after != before) == (True, False, True)
    expires_at = datetime.fromisoformat(first.headers["Idempotency-Expires-At"]).timestamp() * 1000
    assert expires_at == pytest.approx(rig.store.now() + life, abs=MINUTE)

    for same in (request.by(owner, "k"), request.by(owner, "k", body=respelled(request.body))):
        assert (essence(same), same.replayed) == (essence(first), True)

    assert request.by(owner, "k", body=request.body | {"unknown": [2, 1]}).error == CONFLICT
    if name == INBOUND:
        assert request.by(owner, "k", path=f"{request.path}&page=2").error == CONFLICT
    else:
        elsewhere = "/tasks/browser-use/" if name == "agents.create" else "/agents/"
        assert request.by(owner, "k", method="POST", path=elsewhere).error == CONFLICT
        assert request.by(owner, "k", path=f"{request.path}?page=2").replayed

    rig.advance(life - MINUTE)
    assert essence(request.by(owner, "k")) == essence(first)
    assert stored(rig) == after

    rig.advance(MINUTE)
    expired = request.by(owner, "k")
    assert (is_replay(expired), expired.headers.get("Operation-Id") == first.id) == (False, False)
    assert expired.status == first.status or expired.json["code"] in ("invalid_request", "not_found", "task_finished")


@every_write
def test_a_replay_is_for_its_own_credential_while_that_has_the_right(rig, scene, name):
    owner, request = scene.owner, scene.request(name)
    first = request.by(owner, "k")

    other = Scene(owner).request(name).by(owner, "k") if name == INBOUND else request.by(with_new_key(owner), "k")
    assert (first.status < 300, other.status < 500, is_replay(other)) == (True, True, False)
    assert other.headers.get("Operation-Id") != first.id

    if name == INBOUND:
        scene.request("inbound_webhooks.rotate").by(owner)
    else:
        if name == "agents.create" or "<agent_id>" in ROUTES[name].path:
            agent_id = first.json["id"] if name == "agents.create" else scene.agent_id
            transfer_agent(rig.store, owner.actor, agent_id, new_member(rig).id)
            assert request.by(owner, "k").status == 404
        revoke_identity_key(rig.store, owner.actor, owner.key_id)
    assert request.by(owner, "k").status == 401


@every_write
def test_fifty_at_once_make_one_change(rig, scene, name, monkeypatch):
    request, changes, real = scene.request(name), [], writes._write_one
    before = stored(rig)
    monkeypatch.setattr(writes, "_write_one", lambda work, job: changes.append(job) or real(work, job))

    answers = at_once(50, lambda _: request.by(scene.owner, "k"))

    assert ({essence(answer) for answer in answers}, answers[0].status < 300) == ({essence(answers[0])}, True)
    assert ([answer.replayed for answer in answers].count(False), len(changes)) == (1, 1)
    assert max(max(len(new - old), len(old - new)) for old, new in zip(before, stored(rig), strict=True)) == 1


def test_a_deleted_agent_replays_only_its_deletion_and_its_restoration(scene):
    names = ("contacts.delete", "peer_links.delete", "messages.create", "agents.restore", "agents.delete")
    made = {}
    for name in names:
        request = scene.request(name)
        made[name] = request, request.by(scene.owner, name).id

    replays = [request.by(scene.owner, name).status for name, (request, _) in made.items()]
    look_ups = [scene.owner.get(f"/operations/{operation_id}/").status for _, operation_id in made.values()]

    assert (replays, look_ups) == ([404, 404, 404, 200, 204], [404, 404, 404, 200, 200])


@pytest.mark.parametrize("name", ["agents.delete", "browsers.delete", "tasks.delete", "peer_links.delete"])
def test_a_second_deletion_without_the_first_ones_key_finds_nothing(scene, name):
    request = scene.request(name)

    assert [request.by(scene.owner, key).status for key in ("k", None, "other", "k")] == [204, 404, 404, 204]
