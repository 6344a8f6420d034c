"""Links between two agents."""

import pytest

from tests.harness.callers import at_once
from tests.harness.principals import new_member


@pytest.fixture
def member(rig):
    return new_member(rig)


@pytest.fixture
def pair(member):
    return [member.new_agent(name=name) for name in ("Ada", "Bea")]


def links(agent_id):
    return f"/agents/{agent_id}/peer-links/"


def test_a_link_is_managed_from_either_end_and_from_no_other_agent(member, pair):
    link = member.create(links(pair[1]), peer_agent_id=pair[0].upper())
    path = f"{links(pair[0])}{link['id']}/"

    assert (link["is_enabled"], link["messages_per_window"], link["window_hours"]) == (True, 30, 6)
    assert [link[end]["name"] for end in ("agent_a", "agent_b")] == ["Ada", "Bea"]
    changed = member.request("PATCH", path, {"is_enabled": False, "window_hours": "12"}).json
    assert changed == link | {"is_enabled": False, "window_hours": 12, "updated_at": changed["updated_at"]}
    assert member.get(links(pair[1])).json["results"] == [member.get(path).json] == [changed]
    assert member.request("DELETE", f"{links(member.new_agent())}{link['id']}/").status == 404
    assert [member.request("DELETE", path).status for _ in range(2)] == [204, 404]


def test_a_pair_linked_from_both_ends_at_once_has_one_link(member, pair):
    answers = at_once(6, lambda each: member.post(links(pair[each % 2]), {"peer_agent_id": pair[1 - each % 2]}))

    assert sorted(answer.status for answer in answers) == [201] + [400] * 5


def test_a_peer_is_another_agent_of_the_same_owner(rig, member, pair):
    strangers = new_member(rig).new_agent(), member.create("/agents/browser-use/", name="Crawler")["id"]

    statuses = [member.post(links(pair[0]), {"peer_agent_id": peer}).status for peer in (pair[0], *strangers)]

    assert statuses == [400, 404, 404]


def test_health_follows_the_peer(member, pair):
    link, peer = member.create(links(pair[0]), peer_agent_id=pair[1]), f"/agents/{pair[1]}/"

    def health_after(method, path):
        member.request(method, path)
        return member.get(f"{links(pair[0])}{link['id']}/").json["health"]

    assert health_after("DELETE", peer)["issues"] == [{"agent_id": pair[1], "reason": "deleted"}]
    assert health_after("POST", f"{peer}restore/")["issues"] == [{"agent_id": pair[1], "reason": "inactive"}]
    assert health_after("POST", f"{peer}activate/") == {"status": "healthy", "issues": []}
