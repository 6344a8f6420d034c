"""An agent's outbound webhooks."""

from ipaddress import ip_network

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.fakes.provider import answer
from tests.harness.principals import new_member
from tests.harness.servers import eventually


@pytest.fixture
def member(rig):
    return new_member(rig)


@pytest.fixture
def root(member):
    return f"/agents/{member.new_agent()}/webhooks/"


def test_the_secret_is_shown_once_and_lists_hide_the_url(member, root, provider):
    made = member.create(root, name="Desk", url=f"{provider.url}/hook?token=hunter2")
    path = f"{root}{made['id']}/"

    shown, listed, renamed = member.get(path), member.get(root), member.request("PATCH", path, {"name": "Till"})

    assert shown.json | {"secret": made["secret"]} == made
    assert (renamed.json["name"], renamed.json["url"]) == ("Till", made["url"])
    assert not any(b"whsec_" in each.body for each in (shown, listed, renamed))
    assert (listed.json["count"], b"hunter2" in listed.body) == (1, False)
    assert list(member.post(root, {"name": "Till", "url": provider.url}).json["fields"]) == ["name"]
    assert [member.request("DELETE", path).status, member.post(f"{path}test/").status] == [204, 404]


def test_a_test_goes_to_the_current_url_signed_with_only_the_current_secret(rig, member, root, provider):
    rig.configure(webhook_allow=(ip_network("127.0.0.1/32"),))
    provider.default = answer(200)
    made = member.create(root, name="Desk", url=f"{provider.url}/old")
    path = f"{root}{made['id']}/"
    rotated = member.post(f"{path}rotate-secret/").json
    member.request("PATCH", path, {"url": f"{provider.url}/new"})

    assert member.post(f"{path}test/").status == 202
    eventually(lambda: member.get(path).json["last_response_status"] == 200)

    [sent] = provider.requests
    assert (sent.path, made["revision"], rotated["revision"]) == ("/new", 1, 2)
    assert Webhook(rotated["secret"]).verify(sent.body, sent.headers)["type"] == "webhook.test"
    with pytest.raises(WebhookVerificationError):
        Webhook(made["secret"]).verify(sent.body, sent.headers)
    assert member.request("DELETE", path).status == 204


def test_a_private_address_is_not_called_unless_the_operator_allows_it(member, root, provider):
    path = f"{root}{member.create(root, name='Desk', url=provider.url)['id']}/"

    member.post(f"{path}test/")

    eventually(lambda: member.get(path).json["last_error_message"])
    assert provider.count == 0
