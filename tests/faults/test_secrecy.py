"""Nothing readable at rest."""

import json

from sqlalchemy import select, update

from ledger.calls.tables import calls
from ledger.store.sealing import new_master_key
from tests.fakes import provider as fake
from tests.harness.callers import ASYNC
from tests.harness.deployment import run_command
from tests.harness.dumps import redis_dump, spellings, sql_dump
from tests.harness.servers import eventually

MARKER = "zebra7marker"


def test_a_marker_is_nowhere_in_sql_redis_or_the_logs(deployment, provider):
    app = deployment.start_all().new_app()
    signer = app.with_key(kind="hmac-sha256")
    credentials = json.dumps({"api_key": f"credential-{MARKER}"})
    deployment.command(
        "providers", "set", app.name, "telnyx", "--env", "production", "--base-url", provider.url, stdin=credentials
    )
    provider.script(
        fake.answer(200, json.dumps({"data": {"id": f"id-{MARKER}", "text": MARKER}}).encode()),
        fake.answer(400, json.dumps({"errors": [{"code": MARKER, "title": MARKER}]}).encode()),
        fake.answer(500, MARKER.encode(), {"Content-Length": len(MARKER), f"bad header {MARKER}": MARKER}),
    )

    answers = [
        app.send("telnyx", key=f"{MARKER}-{n}", text=MARKER, headers={"Operation-Label": MARKER}) for n in range(3)
    ]
    answers += [app.with_key("staging").send("telnyx", key=MARKER, text=MARKER), app.send("telnyx", body={MARKER: 1})]
    deployment.kill(deployment.worker)
    queued = app.send("telnyx", key=MARKER, text=MARKER, headers=ASYNC)

    assert [answer.status for answer in answers] == [200, 400, 502, 200, 400]
    assert MARKER in answers[0].json["data"]["text"]
    places = {"sql": sql_dump(deployment), "redis": redis_dump(deployment.redis.client), "log": deployment.log.encode()}
    assert queued.id.encode() in places["sql"]
    assert b'"workers.jobs.perform_call", null, ["%s"]' % queued.id.encode() in places["redis"]
    assert answers[0].id.encode() in places["log"]
    for secret in (MARKER, app.secret, signer.secret, deployment.environment["ONCEWARD_MASTER_KEY"]):
        assert [place for place, dump in places.items() if any(form in dump for form in spellings(secret))] == []


def test_a_record_that_does_not_open_is_an_error_and_never_absent(rig, app, provider):
    mine, other = app.send(key="mine"), app.send(key="other")
    with rig.store.database.transaction() as connection:
        others_result = connection.execute(select(calls.c.sealed_result).where(calls.c.id == other.id)).scalar_one()
        connection.execute(update(calls).where(calls.c.id == mine.id).values(sealed_result=others_result))

    assert (app.send(key="mine").error, provider.count) == ((500, "record_unreadable", "reconcile"), 2)


def test_changing_the_master_key_loses_no_receipt(deployment, provider):
    app = deployment.start_all().new_app(provider.url)
    first = app.send()
    old, new = deployment.environment["ONCEWARD_MASTER_KEY"], new_master_key()

    def run(command, master_key):
        return run_command(deployment.environment | {"ONCEWARD_MASTER_KEY": master_key}, command)

    for command in ("web", "worker", "migrate"):
        refused = run(command, new)
        assert (refused.returncode, "ONCEWARD_MASTER_KEY is not the master key" in refused.stderr) == (1, True)
    assert run("migrate", f"{new},{old}").returncode == 0
    deployment.start_web(ONCEWARD_MASTER_KEY=new)

    assert (eventually(app.send).body, app.send(text="Other").status, provider.count) == (first.body, 409, 1)
    assert run("web", old).returncode == 1
