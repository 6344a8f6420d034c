"""Browser-use tasks, under both of their roots."""

import json
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_network

import pytest
from sqlalchemy import select

from ledger.agents.tables import tasks
from ledger.deliveries.tables import deliveries, webhooks
from ledger.store.clock import DAY
from tests.fakes.provider import answer
from tests.harness.callers import at_once
from tests.harness.principals import new_member
from tests.harness.servers import eventually

TASKS = "/tasks/browser-use/"


@pytest.fixture
def member(rig):
    return new_member(rig)


@pytest.fixture
def browser(member):
    return member.create("/agents/browser-use/", name="Crawler")["id"]


@pytest.mark.parametrize("root", [TASKS, "/agents/browser-use/{}/tasks/"])
def test_a_task_can_be_changed_until_it_is_cancelled(member, browser, root):
    root = root.format(browser)
    task = member.create(root, agent=browser, prompt="Look", output_schema={"type": "object"})
    path = f"{root}{task['id']}/"

    assert (task["status"], task["agent_id"], member.get(path).json) == ("pending", browser, task)
    changed = member.request("PUT", path, task | {"prompt": {"goal": "Leap"}}).json
    assert (changed["prompt"], changed["output_schema"]) == ({"goal": "Leap"}, {"type": "object"})
    assert member.get(f"{path}result/").json["status"] == "pending"

    assert member.post(f"{path}cancel/").json["status"] == "cancelled"
    assert member.post(f"{path}cancel/").error == (409, "task_finished", "fix_request")
    assert member.get(f"{path}result/").json["status"] == "cancelled"
    assert list(member.request("PATCH", path, {"prompt": "Late"}).json["fields"]) == ["prompt"]

    assert [member.request("DELETE", path).status for _ in range(2)] == [204, 404]
    assert member.get(root).json["count"] == 0


def test_a_task_stays_with_the_agent_in_its_path(member, browser):
    other = member.create("/agents/browser-use/", name="Other")["id"]
    task = member.create(f"/agents/browser-use/{browser}/tasks/", agent=other)
    loose = member.create(TASKS)

    assert (task["agent_id"], loose["agent_id"]) == (browser, None)
    assert member.get(f"/agents/browser-use/{other}/tasks/{task['id']}/").status == 404
    assert member.get(f"/agents/browser-use/{browser}/tasks/").json["results"] == [task]
    assert member.get(TASKS).json["results"] == [loose, task]
    assert list(member.request("PATCH", f"{TASKS}{task['id']}/", {"agent": other}).json["fields"]) == ["agent"]


def test_secrets_never_come_back(member):
    secrets = {"https://example.com": {"password": "hunter2"}}
    made = member.post(TASKS, {"secrets": secrets})
    path = made.headers["Location"].removeprefix("/api/v1")

    answers = [made, member.get(path), member.get(TASKS), member.get(f"{path}result/")]
    answers.append(member.request("PATCH", path, {"secrets": secrets}))
    answers.append(member.post(TASKS, {"secrets": {"https://example.com": {"password": ["hunter2"]}}}))

    assert [answer.status for answer in answers] == [201, 200, 200, 200, 200, 400]
    assert not any(b"hunter2" in answer.body for answer in answers)


def test_a_cancel_ends_a_wait(member):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(member.post, TASKS, {"prompt": "Look", "wait": "25"})
        [task] = eventually(lambda: member.get(TASKS).json["results"])
        member.post(f"{TASKS}{task['id']}/cancel/")
        answer = waiting.result(timeout=15)

    assert (answer.status, answer.json["status"], "wait_error" in answer.json) == (201, "cancelled", False)


def test_a_wait_that_runs_out_still_made_the_task(member):
    task = member.create(TASKS, wait=1)

    assert (task["status"], "wait_error" in task) == ("in_progress", True)
    assert member.get(f"{TASKS}{task['id']}/").json["status"] == "pending"


def test_racing_cancels_call_back_once(rig, member, provider):
    rig.configure(webhook_allow=(ip_network("127.0.0.1/32"),))
    task = member.create(TASKS, webhook=f"{provider.url}/done")

    answers = at_once(5, lambda _: member.post(f"{TASKS}{task['id']}/cancel/"))
    provider.wait_for(1)

    assert sorted(answer.status for answer in answers) == [200, 409, 409, 409, 409]
    [call] = provider.requests
    expected = {"id": task["id"], "status": "cancelled", "agent_id": None, "result": None}
    assert (call.path, json.loads(call.body).items() >= expected.items()) == ("/done", True)


def test_a_cancelled_task_keeps_no_secret_and_its_callback_goes_with_its_delivery(rig, member, provider):
    rig.configure(webhook_allow=(ip_network("127.0.0.1/32"),))
    provider.default = answer(204)
    task = member.create(TASKS, webhook=provider.url, secrets={"https://example.com": {"password": "hunter2"}})
    stored = rig.store.database.rows

    member.post(f"{TASKS}{task['id']}/cancel/")
    eventually(lambda: stored(select(deliveries.c.state)) == [("delivered",)])
    rig.advance(30 * DAY)
    rig.sweep()

    [(sealed,)] = stored(select(tasks.c.sealed_fields))
    assert (b"hunter2" in rig.store.sealer.unseal(sealed, f"task/{task['id']}"), stored(select(webhooks))) == (
        False,
        [],
    )


def test_deleting_an_agent_cancels_its_tasks_and_takes_no_more(member, browser):
    task, loose = member.create(TASKS, agent=browser), member.create(TASKS)

    assert member.request("DELETE", f"/agents/browser-use/{browser}").status == 204
    assert [member.get(f"{TASKS}{each['id']}").json["status"] for each in (task, loose)] == ["cancelled", "pending"]
    assert list(member.post(TASKS, {"agent": browser}).json["fields"]) == ["agent"]
