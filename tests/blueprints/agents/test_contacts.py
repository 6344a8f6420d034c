"""An agent's contacts."""

from dataclasses import replace

import pytest

from ledger.agents import contacts
from tests.harness.callers import at_once
from tests.harness.principals import new_member


@pytest.fixture
def member(rig):
    return new_member(rig)


@pytest.fixture
def root(member):
    return f"/agents/{member.new_agent()}/contacts/"


def test_a_contact_is_added_changed_and_removed(member, root):
    contact = member.create(root, channel="email", address=" Ada <ADA@example.com> ")
    path = f"{root}{contact['id']}/"

    assert (contact["address"], contact["allow_inbound"], contact["is_active"]) == ("ada@example.com", True, True)
    changed = member.request("PATCH", path, {"allow_inbound": False}).json
    assert (changed["address"], changed["allow_inbound"]) == ("ada@example.com", False)
    assert member.get(root).json["results"] == [member.get(path).json] == [changed]
    assert [member.request("DELETE", path).status for _ in range(2)] == [204, 404]


def test_an_address_is_one_contact_however_it_is_spelled(member, root):
    spellings = ["+12025550123", "+1 202 555 0123", "+1 (202) 555-0123", "+1.202.555.0123"]
    answers = at_once(4, lambda each: member.post(root, {"channel": "sms", "address": spellings[each]}))
    path = f"{root}{member.create(root, channel='sms', address='+12025550199')['id']}/"

    assert sorted(answer.status for answer in answers) == [201, 400, 400, 400]
    assert list(member.request("PATCH", path, {"address": spellings[1]}).json["fields"]) == ["address"]


def test_a_new_channel_needs_an_address_that_fits_it(member, root):
    path = f"{root}{member.create(root, channel='email', address='ada@example.com')['id']}/"

    assert list(member.request("PATCH", path, {"channel": "sms"}).json["fields"]) == ["address"]


def test_a_contact_belongs_to_one_agent(member, root):
    contact, other = member.create(root, channel="email", address="ada@example.com"), member.new_agent()

    assert member.request("DELETE", f"/agents/{other}/contacts/{contact['id']}/").status == 404
    assert member.message(other, channel="email", sender="ada@example.com").status == 403


def test_an_agent_has_room_for_only_so_many(member, root, monkeypatch):
    monkeypatch.setattr(contacts, "CONTACTS", replace(contacts.CONTACTS, per_agent_max=2))

    statuses = [member.post(root, {"channel": "email", "address": f"{name}@example.com"}).status for name in "abc"]

    assert statuses == [201, 201, 400]
