"""The agent API under real processes: outages, a killed server, and what is left at rest."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from sqlalchemy import select
from urllib3.exceptions import HTTPError

from ledger.agents.tables import inputs
from tests.blueprints.agents.cases import WEBHOOK_URL, Scene, inbound_path
from tests.harness.callers import at_once
from tests.harness.dumps import redis_dump, spellings, sql_dump
from tests.harness.principals import new_member, new_service
from tests.harness.servers import RedisServer, eventually
from tests.ledger.agents.test_publication import queued, send

MARKER = "zebra7marker"


def states(deployment):
    return [row.state for row in deployment.store.database.rows(select(inputs.c.state))]


def test_messages_are_accepted_without_redis_and_published_once_it_is_back(deployment):
    scene = Scene(new_member(deployment.start_all()))
    assert scene.agent_id
    deployment.redis.stop()

    with ThreadPoolExecutor(10) as pool:
        ids = sorted(pool.map(lambda number: send(scene, key=str(number)), range(100)))
    assert states(deployment) == ["pending"] * 100

    deployment.redis.start()
    eventually(lambda: states(deployment) == ["published"] * 100)
    assert sorted(set(queued(deployment.redis))) == ids

    deployment.redis.client.flushall()
    eventually(lambda: sorted(set(queued(deployment.redis))) == ids)


def test_two_servers_accept_each_key_once_though_one_is_killed(deployment):
    with RedisServer() as consumers:
        deployment.environment["ONCEWARD_CONSUMER_REDIS_URL"] = consumers.url
        doomed = deployment.start_all().web
        deployment.start_web()
        scene = Scene(new_member(deployment))
        assert scene.agent_id

        def through_one_server(number):
            if number == 40:
                eventually(lambda: states(deployment))
                deployment.kill(doomed)
            with suppress(HTTPError):
                return send(scene, key=str(number // 2), url=deployment.urls[number % 2])
            return None

        answered = at_once(80, through_one_server)
        ids = [send(scene, key=str(number)) for number in range(40)]

        assert all(input_id in (None, ids[number // 2]) for number, input_id in enumerate(answered))
        eventually(lambda: set(queued(consumers)) == set(ids))
        assert (len(states(deployment)), queued(deployment.redis)) == (40, [])


def test_a_marker_is_nowhere_in_sql_redis_or_the_logs(deployment):
    owner = new_member(deployment.start_all())
    agent_id = owner.post("/agents/", {"name": MARKER, "charter": MARKER}, key=f"{MARKER}-agent").json["id"]
    service, root, address = new_service(deployment, [agent_id]), f"/agents/{agent_id}", f"{MARKER}@example.com"
    message = {"channel": "email", "sender": address, "body": MARKER, "subject": MARKER, "metadata": {MARKER: MARKER}}
    writes = [
        (f"{root}/inbound-webhooks/", {"name": MARKER}),
        (f"{root}/webhooks/", {"name": MARKER, "url": f"{WEBHOOK_URL}/{MARKER}"}),
        (f"{root}/messages/", message),
        (f"{root}/contacts/", {"channel": "email", "address": address}),
        (f"{root}/messages/", message),
        (f"{root}/messages/", {"channel": MARKER}),
        ("/tasks/browser-use/", {"prompt": MARKER, "secrets": {"https://example.com": {"password": MARKER}}}),
    ]

    answers = [owner.post(path, body, key=f"{MARKER}-{number}") for number, (path, body) in enumerate(writes)]
    url = inbound_path(answers[0].json)
    answers += [owner.post(f"{url}{tail}", {MARKER: MARKER}, key=MARKER) for tail in (f"&q={MARKER}", MARKER)]
    answers.append(service.post(f"{root}/messages/", message, key=MARKER))
    eventually(lambda: states(deployment) == ["published"] * 4)

    assert [answer.status for answer in answers] == [201, 201, 403, 201, 201, 400, 201, 202, 401, 201]
    places = {"sql": sql_dump(deployment), "redis": redis_dump(deployment.redis.client), "log": deployment.log.encode()}
    assert all(answers[6].json["id"].encode() in places[place] for place in ("sql", "redis"))
    for secret in (MARKER, url.partition("?t=")[2], answers[1].json["secret"], owner.token, service.token):
        assert [place for place, dump in places.items() if any(form in dump for form in spellings(secret))] == []
