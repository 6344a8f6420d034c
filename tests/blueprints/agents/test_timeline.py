"""Reading an agent's events, forwards and backwards, and waiting for the next."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from ledger.agents import timeline, waiting
from tests.harness.callers import at_once
from tests.harness.principals import new_member
from tests.harness.servers import eventually


@pytest.fixture
def member(rig):
    return new_member(rig)


@pytest.fixture
def agent(member):
    return member.new_agent()


@pytest.fixture
def read(member, agent):
    return lambda **query: member.get(f"/agents/{agent}/timeline/?{urlencode(query)}").json


def texts(page):
    return [event["message"]["bodyText"] for event in page["events"]]


def outline(page):
    return "".join(texts(page)), page["has_more_older"], page["has_more_newer"]


def test_an_empty_timeline_has_no_cursors(read):
    assert outline(read()) == ("", False, False)
    assert read()["oldest_cursor"] is read(cursor="")["newest_cursor"] is None


def test_cursors_walk_both_ways_and_exclude_their_own_event(member, agent, read):
    for text in "abcde":
        member.message(agent, text)

    newest = read(limit=2)
    middle = read(limit=2, direction="older", cursor=newest["oldest_cursor"])
    oldest = read(limit=2, direction="older", cursor=middle["oldest_cursor"])
    beyond = read(cursor=newest["newest_cursor"])

    assert [outline(page) for page in (newest, middle, oldest)] == [
        ("de", True, False),
        ("bc", True, True),
        ("a", False, True),
    ]
    assert read(limit=2, direction="newer", cursor=oldest["newest_cursor"]) == middle
    assert (outline(beyond), beyond["newest_cursor"]) == (("", True, False), newest["newest_cursor"])
    assert outline(read(limit=-3, direction="newer")) == ("a", False, True)


def test_another_agents_cursor_is_refused(member, agent, read):
    other = member.new_agent()
    member.message(agent)

    for _ in range(2):
        assert list(read(cursor=member.message(other).json["event"]["cursor"])["fields"]) == ["cursor"]


def test_a_message_wakes_a_wait(rig, member, agent, read, monkeypatch):
    cursor = member.message(agent, "a").json["event"]["cursor"]
    looks, length = [], timeline._length
    monkeypatch.setattr(timeline, "_length", lambda *given: (length(*given), looks.append(given))[0])
    monkeypatch.setattr(waiting, "POLL_SECONDS", 30)

    with ThreadPoolExecutor() as pool:
        page = pool.submit(read, cursor=cursor, wait=30)
        eventually(lambda: looks and rig.redis.client.pubsub_channels())
        member.message(agent, "b")

        assert texts(page.result(timeout=15)) == ["b"]


def test_a_wait_that_runs_out_gives_an_empty_page(read):
    assert outline(read(wait=0.1)) == ("", False, False)


def test_a_poller_sees_each_of_many_concurrent_messages_once(member, agent, read):
    def poll():
        seen, cursor = [], ""
        while len(seen) < 120 and (page := read(direction="newer", cursor=cursor, limit=7, wait=10))["events"]:
            seen, cursor = seen + texts(page), page["newest_cursor"]
        return seen

    with ThreadPoolExecutor() as pool:
        seen = pool.submit(poll)
        at_once(12, lambda writer: [member.message(agent, str(writer * 10 + each)) for each in range(10)])

    assert sorted(map(int, seen.result())) == list(range(120))
    assert texts(read(limit=500)) == seen.result()[20:]


def test_a_page_of_large_events_ends_early_and_says_so(member, agent, read, monkeypatch):
    monkeypatch.setattr(timeline, "PAGE_BYTES", 15_000)
    for text in "abc":
        member.message(agent, text * 10_000)

    assert outline(read()) == ("b" * 10_000 + "c" * 10_000, True, False)
    assert outline(read(direction="newer")) == ("a" * 10_000 + "b" * 10_000, False, True)
