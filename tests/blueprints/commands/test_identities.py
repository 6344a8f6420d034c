"""`onceward members`, `services` and `agents`."""

from dataclasses import replace

import pytest

from ledger.store.clock import HOUR, MINUTE, SECOND, new_id
from tests.harness.principals import User


@pytest.fixture
def ada(rig, cli):
    made = cli("members create Ada@Example.com")
    return User(rig, None, "ada@example.com", made["member_id"], made["key_id"], made["api_key"])


@pytest.fixture
def agent_id(ada):
    return ada.new_agent(name="Scout")


@pytest.fixture
def bot(rig, cli, agent_id):
    made = cli(f"services create bot --scope agents:read --agent {agent_id} --agent {agent_id}")
    return User(rig, None, "bot", made["service_id"], made["key_id"], made["token"])


def pings(*users):
    return [user.get("/ping/").status for user in users]


def test_a_member_has_personal_and_organization_keys(cli, ada, agent_id):
    shared = replace(ada, token=cli("members add-key ADA@example.com --kind organization")["api_key"])

    assert ada.get("/ping/").json["user"] == "ada@example.com"
    assert [user.get(f"/agents/{agent_id}/").status for user in (ada, shared)] == [200, 404]
    assert cli("members list") == [{"member_id": ada.id, "email": ada.name, "disabled": False}]
    assert [key["kind"] for key in cli(f"members show {ada.id}")["keys"]] == ["personal", "organization"]


def test_disabling_can_be_undone_and_revoking_cannot(cli, ada, bot):
    for group, user, other in (("services", bot, ada), ("members", ada, None)):
        cli(f"{group} disable {user.name}")
        assert (pings(user), cli(f"{group} show {user.name}")["disabled"]) == ([401], True)
        cli(f"{group} enable {user.name}")
        assert pings(user) == [200]
        cli(f"{group} revoke {user.name}"), cli(f"{group} enable {user.name}")
        assert (pings(user), cli(f"{group} show {user.name}")["keys"][0]["status"]) == ([401], "revoked")
        assert other is None or pings(other) == [200]


def test_one_key_is_revoked_alone_and_only_in_its_organization(cli, ada):
    second = replace(ada, token=cli(f"members add-key {ada.name}")["api_key"])
    cli("members create eve@example.com --org other")

    assert (cli.run(f"keys revoke {ada.key_id} --org other").exit_code, pings(ada)) == (1, [200])
    cli(f"keys revoke {ada.key_id}")
    assert pings(ada, second) == [401, 200]


def test_a_services_rights_change_at_once(cli, ada, bot, agent_id):
    other = ada.new_agent()
    assert [bot.get(f"/agents/{agent_id}/").status, bot.post(f"/agents/{agent_id}/stop/").status] == [200, 403]

    shown = cli(
        f"services change bot --scope agents:write --drop-scope agents:read --agent {other} --drop-agent {agent_id}"
    )

    assert (shown["scopes"], shown["agents"]) == (["agents:write"], [other])
    assert [bot.post(f"/agents/{each}/stop/").status for each in (agent_id, other)] == [404, 200]


def test_a_service_expires_and_can_be_renewed(rig, cli, bot):
    cli(f"services change bot --expires-at {(rig.store.now() + HOUR) // SECOND}")
    assert pings(bot) == [200]
    rig.advance(HOUR)
    assert pings(bot) == [401]

    assert (cli("services change bot --expires-at never")["expires_at"], pings(bot)) == (None, [200])


def test_a_later_rotation_never_lengthens_a_grace_period(rig, cli, bot):
    second, third = (replace(bot, token=cli(f"services rotate bot --grace-seconds {n}")["token"]) for n in (60, 3600))
    assert pings(bot, second, third) == [200, 200, 200]

    rig.advance(MINUTE)

    assert pings(bot, second, third) == [401, 200, 200]


def test_a_transfer_ends_links_and_grants(cli, ada, bot, agent_id):
    peer = ada.new_agent()
    ada.create(f"/agents/{peer}/peer-links/", peer_agent_id=agent_id)

    cli(f"agents transfer {agent_id} --to organization")

    assert [user.get(f"/agents/{agent_id}/").status for user in (ada, bot)] == [404, 404]
    listed = cli("agents list")
    assert [(row["agent_id"], row["owner"]) for row in listed] == [(agent_id, "organization"), (peer, ada.name)]
    assert (listed[0]["name"], listed[0]["queue"]) == ("Scout", "agents.default.default")
    cli(f"agents transfer {agent_id} --to {ada.name}")
    assert (ada.get(f"/agents/{agent_id}/peer-links/").json["count"], cli("services show bot")["agents"]) == (0, [])


def test_a_transfer_is_refused_where_the_name_is_taken(cli, ada, agent_id):
    replace(ada, token=cli("members create bob@example.com")["api_key"]).new_agent(name="Scout")

    assert "already has an agent" in cli.run(f"agents transfer {agent_id} --to bob@example.com").stderr
    assert ada.get(f"/agents/{agent_id}/").status == 200


def test_tokens_are_never_shown_again(cli, ada, bot):
    lines = ("members list", f"members show {ada.name}", "services list", "services show bot", "audit")
    shown = "".join(cli.run(line).stdout for line in lines)

    assert [text in shown for text in (ada.key_id, bot.key_id, ada.token, bot.token)] == [True, True, False, False]


def test_a_bad_command_names_its_cause_and_changes_nothing(cli, ada, bot, agent_id):
    cli("members create eve@example.com --org other")
    causes = {
        "members create nobody": "email",
        "members create ADA@example.com": "already has",
        "members show eve@example.com": "no member",
        "members disable bot": "no member",
        "services create bot": "already has",
        "services create 'a b'": "name",
        "services create new --scope everything": "--scope",
        f"services create new --agent {new_id()}": "no agent",
        f"services create new --agent {agent_id} --org other": "no agent",
        "services create new --expires-at soon": "expires-at",
        "services create new --expires-at 9999-12-31T23:59:59-10:00": "expires-at",
        "services change bot --expires-at 0001-01-01T00:00:00+10:00": "expires-at",
        "services change bot --scope agents:write --drop-scope agent:read": "does not have",
        f"services change bot --drop-agent {new_id()}": "does not have",
        "services rotate missing": "no service",
        f"agents transfer {agent_id} --to eve@example.com": "no member",
        f"agents transfer {agent_id} --to organization --org other": "no agent",
        "agents transfer x --to organization": "no agent",
        "keys revoke mk_\udcff": "key",
    }
    views = ("members list", "services list", "services show bot", "agents list")
    before = list(map(cli, views))

    for line, cause in causes.items():
        refused = cli.run(line)
        assert (refused.exit_code > 0, cause in refused.stderr) == (True, True), line
    assert list(map(cli, views)) == before
