"""Looking a keyed write up."""

import pytest

from ledger.access.identities import change_rights
from ledger.agents.ownership import transfer_agent
from ledger.store.clock import DAY, new_id
from tests.blueprints.agents.cases import INBOUND, Scene, with_new_key
from tests.harness.principals import new_member, new_service
from tests.harness.servers import eventually


@pytest.fixture
def scene(rig):
    return Scene(new_member(rig))


def look_up(user, answer):
    return user.get(f"/operations/{answer.id}/")


def test_a_message_shows_its_ids_outcome_and_publication_and_nothing_else(scene):
    sent = scene.owner.message(scene.agent_id, key="k")
    eventually(lambda: look_up(scene.owner, sent).json["publication_state"] != "pending")

    assert look_up(scene.owner, sent).json == {
        "operation_id": sent.id,
        "operation": "messages.create",
        "resources": {"agent_id": scene.agent_id, "message_id": sent.json["event"]["message"]["id"]},
        "outcome": "succeeded",
        "response_status": 201,
        "expires_at": sent.headers["Idempotency-Expires-At"],
        "publication_state": "published",
        "blocked_reason": None,
    }


def test_a_task_shows_its_publication_until_it_is_deleted(scene):
    created = scene.request("browser_tasks.create").by(scene.owner, "k")
    path = f"/tasks/browser-use/{created.json['id']}/"
    scene.owner.post(f"{path}cancel/")

    shown = look_up(scene.owner, created).json
    assert shown["resources"] == {"agent_id": scene.browser_id, "task_id": created.json["id"]}
    assert shown["publication_state"] == "cancelled"
    scene.owner.request("DELETE", path)
    assert look_up(scene.owner, created).status == 404


def test_a_retained_failure_has_no_publication(scene):
    shown = look_up(scene.owner, scene.owner.message(scene.agent_id, sender="eve@example.com", key="k")).json

    assert (shown["outcome"], shown["response_status"], shown["publication_state"]) == ("failed", 403, None)


@pytest.mark.parametrize(("name", "secret"), [("webhooks.rotate", "secret"), ("inbound_webhooks.rotate", "url")])
def test_a_later_rotation_supersedes_an_earlier_one(scene, name, secret):
    owner, rotate = scene.owner, scene.request(name)
    first = rotate.by(owner, "first")
    assert look_up(owner, first).json["outcome"] == "succeeded"
    assert first.json[secret][-20:].encode() not in look_up(owner, first).body

    second = rotate.by(owner, "second")

    refused = rotate.by(owner, "first")
    assert (refused.error, refused.id) == ((409, "rotation_superseded", "reconcile"), first.id)
    assert [look_up(owner, each).json["outcome"] for each in (first, second)] == ["superseded", "succeeded"]
    assert rotate.by(owner, "second").json[secret] == second.json[secret] != first.json[secret]
    rotate.by(owner)
    assert rotate.by(owner, "second").json["code"] == "rotation_superseded"


def test_only_the_key_that_wrote_may_look_and_only_until_expiry(rig, scene):
    sent = scene.owner.message(scene.agent_id, key="k")
    others = (with_new_key(scene.owner), new_member(rig), new_service(rig, [scene.agent_id]))

    assert [look_up(user, sent).status for user in (scene.owner, *others)] == [200, 404, 404, 404]
    assert scene.owner.get(f"/operations/{new_id()}/").body == look_up(others[0], sent).body
    rig.advance(DAY)
    assert look_up(scene.owner, sent).status == 404


def test_a_transfer_hides_the_old_owners_operations(rig, scene):
    sent = scene.owner.message(scene.agent_id, key="k")

    transfer_agent(rig.store, scene.owner.actor, scene.agent_id, new_member(rig).id)

    assert look_up(scene.owner, sent).status == 404


def test_a_service_needs_both_scopes_and_every_agent_but_not_the_same_token(rig, scene):
    service = new_service(rig, [scene.agent_id, scene.peer_id])
    linked = scene.request("peer_links.create").by(service, "k")
    service = with_new_key(service, "service", 0)

    def without(scopes=(), agent_ids=()):
        change_rights(rig.store, service.actor, service.name, (set(), set(scopes)), (set(), set(agent_ids)))
        status = look_up(service, linked).status
        change_rights(rig.store, service.actor, service.name, (set(scopes), set()), (set(agent_ids), set()))
        return status

    assert [without(["operations:read"]), without(["peer-links:write"])] == [403, 404]
    assert [without(agent_ids=[scene.agent_id]), without(agent_ids=[scene.peer_id]), without()] == [404, 404, 200]


def test_nobody_can_look_up_an_inbound_event(rig, scene):
    request = scene.request(INBOUND)
    accepted, secret = request.by(scene.owner, "k"), request.path.partition("?")[2]

    assert look_up(scene.owner, accepted).status == 404
    assert rig.request("GET", f"/api/v1/operations/{accepted.id}/?{secret}").status == 401
