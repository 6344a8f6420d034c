from collections import Counter

import pytest

from ledger.access.audit import list_audit
from ledger.calls.holds import place_hold, release_hold
from ledger.store.clock import MINUTE, SECOND
from tests.harness.callers import at_once
from tests.harness.dumps import redis_dump, spellings, sql_dump

REQUEST_ID = "0123456789abcdef" * 2
GRANTS = ["secret:token", "secret:absent", "db:orders"]


def signer_of(app):
    app.set_secret("token", "s3cret-välue")
    app.set_secret("orders", "postgres://orders", shelf="db")
    return app.with_key(kind="hmac-sha256", allow=GRANTS)


@pytest.fixture
def signer(app):
    return signer_of(app)


def test_a_value_is_disclosed_charged_and_audited(rig, app, signer):
    secret, database = signer.disclose("token"), signer.disclose("orders", path="/db/get")

    assert (secret.json, database.json["value"]) == ({"name": "token", "value": "s3cret-välue"}, "postgres://orders")
    assert (secret.headers["Cache-Control"], app.used, app.state(secret.id)) == ("no-store", 2, "succeeded")
    audited = [(entry["action"], entry["actor"], entry["name"]) for entry in list_audit(rig.store, app.actor, 2)]
    assert audited == [("db.disclosed", signer.key_id, "orders"), ("secret.disclosed", signer.key_id, "token")]


def test_a_request_id_works_once_per_application_for_eleven_minutes(rig, provider):
    app = rig.new_app(retention_seconds=1)
    signer, other_key = signer_of(app), app.with_key("staging", "hmac-sha256", GRANTS)
    signer.disclose("token", REQUEST_ID)
    rig.advance(11 * MINUTE - 10 * SECOND)
    rig.sweep()

    for again in (
        signer.disclose("token", REQUEST_ID),
        signer.disclose("orders", REQUEST_ID, "/db/get"),
        other_key.disclose("token", REQUEST_ID),
    ):
        assert again.error == (409, "credential_request_replayed", "fix_request")
    assert (signer_of(rig.new_app()).disclose("token", REQUEST_ID).status, app.used) == (200, 1)
    rig.advance(10 * SECOND)
    assert signer.disclose("token", REQUEST_ID).status == 200


def test_refusals_are_free_and_say_why(rig, app, signer):
    app.set_secret("other", "not granted")
    bearer = app.with_key(allow=GRANTS).request(
        "POST", "/secrets/get", {"name": "token"}, headers={"X-GM-Credential-Request-ID": REQUEST_ID}
    )

    assert (bearer.status, "signed" in bearer.json["message"]) == (403, True)
    assert [signer.disclose(name).status for name in ("other", "nonexistent", "absent", "a/b", 7)] == [
        403,
        403,
        404,
        400,
        400,
    ]
    assert signer.disclose("orders").status == 403
    assert app.with_key("staging", "hmac-sha256", GRANTS).disclose("token").status == 404
    assert {
        signer.disclose("token", bad).status for bad in ("", REQUEST_ID.upper(), REQUEST_ID[1:], REQUEST_ID + "0")
    } == {400}
    assert app.used == 0


def test_a_refused_request_cannot_be_replayed_once_the_cause_has_gone(rig, app, signer):
    overheard = signer.disclosure("token")
    place_hold(rig.store, app.actor, app.name, "incident")
    assert rig.request("POST", *overheard).json["code"] == "application_halted"

    release_hold(rig.store, app.actor, app.name)

    assert rig.request("POST", *overheard).json["code"] == "credential_request_replayed"


def test_a_spent_allowance_refuses_a_disclosure(rig):
    signer = signer_of(rig.new_app(allowance=1))

    assert [signer.disclose("token").status for _ in range(2)] == [200, 402]


@pytest.mark.parametrize(
    ("stdin", "value"), [("a\n", "a"), ("a\n\n", "a\n"), (b"\xef\xbb\xbfa\r\n", "a"), (" a b ", " a b ")]
)
def test_the_command_drops_one_final_newline(app, signer, cli, stdin, value):
    cli(f"secrets set {app.name} token --env production", stdin)

    assert signer.disclose("token").json["value"] == value
    assert [list(entry) for entry in cli(f"secrets list {app.name}")] == [["name", "environment", "updated_at"]]
    cli(f"secrets delete {app.name} token --env production")
    assert signer.disclose("token").status == 404


def test_fifty_at_once_disclose_once_whatever_happens_to_redis(deployment):
    deployment.start_web(), deployment.start_web()
    app = deployment.new_app()
    signer = signer_of(app)

    statuses = at_once(50, lambda n: signer.disclose("token", REQUEST_ID, url=deployment.urls[n % 2]).status)
    dumps = (sql_dump(deployment), redis_dump(deployment.redis.client), deployment.log.encode())
    deployment.redis.client.flushall()

    assert (Counter(statuses), signer.disclose("token", REQUEST_ID).status, app.used) == ({200: 1, 409: 49}, 409, 1)
    assert not any(form in dump for dump in dumps for text in ("s3cret-välue", REQUEST_ID) for form in spellings(text))
    deployment.redis.stop()
    assert signer.disclose("token").status == 200
