"""An agent's life, and the paging that every list shares."""

import pytest

from tests.harness.callers import at_once
from tests.harness.principals import new_member


@pytest.fixture
def member(rig):
    return new_member(rig)


def test_a_new_agent_is_active_named_and_found_at_its_location(member):
    made = member.post("/agents/")
    read = member.get(made.headers["Location"].removeprefix("/api/v1"))

    assert (made.status, read.json, read.headers["ETag"]) == (201, made.json, made.headers["ETag"])
    expected = {"is_active": True, "life_state": "active", "whitelist_policy": "manual", "user_id": member.id}
    assert made.json.items() >= expected.items()
    assert made.json["name"] != member.create("/agents/")["name"]


def test_an_organization_key_makes_the_organizations_agent(rig, member):
    agent = new_member(rig, "organization").create("/agents/")

    assert (agent["user_id"], agent["organization_id"]) == (None, member.actor.organization_id)
    assert member.get(f"/agents/{agent['id']}/").status == 404


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
def test_a_change_keeps_what_it_leaves_out_and_moves_the_etag(member, method):
    made = member.post("/agents/", {"name": "Ada", "charter": "Count", "is_active": False})
    path = f"/agents/{made.json['id']}"

    changed = member.request(method, path, {"charter": "Weave\x00", "id": "mine", "preferred_llm_tier": "max"})

    assert changed.json == made.json | {"charter": "Weave\x00", "updated_at": changed.json["updated_at"]}
    assert made.headers["ETag"] != changed.headers["ETag"] == member.get(path).headers["ETag"]


def test_a_name_belongs_to_one_live_agent_of_an_owner(rig, member):
    answers = at_once(6, lambda _: member.post("/agents/", {"name": " Ada "}))
    renamed = member.request("PATCH", f"/agents/{member.new_agent()}/", {"name": "Ada"})

    assert sorted(answer.status for answer in answers) == [201] + [400] * 5
    assert (renamed.status, list(renamed.json["fields"])) == (400, ["name"])
    assert new_member(rig).create("/agents/", name="Ada")["name"] == "Ada"
    assert member.create("/agents/browser-use/", name="Ada")["name"] == "Ada"


def test_activation_says_whether_it_changed_anything(member):
    agent = member.new_agent()

    assert [member.post(f"/agents/{agent}/deactivate/").json for _ in range(2)] == [
        {"status": "deactivated", "updated": updated} for updated in (True, False)
    ]
    assert member.message(agent).error == (409, "agent_inactive", "fix_request")
    assert member.post(f"/agents/{agent}/activate/").json == {"status": "activated", "updated": True}
    assert member.message(agent).status == 201


def test_a_stop_drops_only_this_agents_queued_work(member):
    agent, other = member.new_agent(), member.new_agent()
    for each in (agent, agent, other):
        member.message(each)

    assert [member.post(f"/agents/{agent}/stop/").json["cancelled_inputs"] for _ in range(2)] == [2, 0]
    busy = [member.get(f"/agents/{each}/processing-status/").json["processing_active"] for each in (agent, other)]
    assert busy == [False, True]
    assert member.message(agent).status == 201


def test_a_deleted_agent_is_gone_until_it_is_restored_inactive_with_its_history(member):
    agent = member.new_agent()
    path = f"/agents/{agent}/"
    event = member.message(agent).json["event"]

    assert [member.request("DELETE", path).status for _ in range(2)] == [204, 404]
    assert {member.get(path).status, member.message(agent).status, member.post(f"{path}activate/").status} == {404}
    assert member.get("/agents/").json["count"] == 0

    restored, again = (member.post(f"{path}restore/") for _ in range(2))
    timeline = member.get(f"{path}timeline/").json
    assert (restored.json["is_active"], restored.json["life_state"], again.json) == (False, "active", restored.json)
    assert (timeline["events"], timeline["processing_active"]) == ([event], False)


def test_a_restore_is_refused_once_the_name_has_been_taken(member):
    path = f"/agents/{member.new_agent(name='Ada')}/"
    member.request("DELETE", path)
    member.new_agent(name="Ada")

    assert list(member.post(f"{path}restore/").json["fields"]) == ["name"]
    assert member.get(path).status == 404


def test_the_two_kinds_of_agent_do_not_answer_for_each_other(member):
    agent, browser = member.new_agent(), member.create("/agents/browser-use/", name="Crawler")

    assert browser["user_email"] == member.name
    assert member.get(f"/agents/{browser['id']}/").status == member.get(f"/agents/browser-use/{agent}/").status == 404
    assert member.get("/agents/browser-use").json["results"] == [browser]


def test_pages_run_newest_first_and_link_to_each_other(member):
    made = [member.new_agent() for _ in range(11)]

    first = member.get("/agents/").json
    second = member.get(first["next"].partition("/api/v1")[2]).json

    assert [agent["id"] for agent in first["results"] + second["results"]] == made[::-1]
    assert (first["count"], len(first["results"]), first["previous"], second["next"]) == (11, 10, None, None)
    assert member.get(second["previous"].partition("/api/v1")[2]).json == first
    assert member.get("/agents/?page=3").status == 404


def test_an_oversize_page_is_cut_to_a_hundred(member):
    for _ in range(101):
        member.new_agent()

    page = member.get("/agents/?page_size=5000").json

    assert len(page["results"]) == 100
    assert page["next"].endswith("?page=2&page_size=100")
