import re

import pytest
from openapi_spec_validator import validate

from ledger.calls import captures
from ledger.store.clock import DAY
from schemas.gateway import CapturePageSchema, OperationSchema
from tests.fakes.samples import ROUTES, payload


def test_an_operation_is_found_by_id_or_by_key(app):
    sent = app.send("twilio", key="order-1")

    by_id, by_key = app.get(f"/operations/{sent.id}/"), app.get("/operations/lookup?provider=twilio", key="order-1")

    assert (by_id.json, by_id.id) == (by_key.json, sent.id)
    assert (by_id.json["state"], by_id.json["message_id"]) == ("succeeded", sent.json["sid"])
    assert OperationSchema().validate(by_id.json) == {}


@pytest.mark.parametrize(
    ("path", "key", "status"),
    [
        ("/operations/lookup?provider=telnyx", "k", 404),
        ("/operations/lookup?provider=resend", None, 400),
        ("/operations/lookup?provider=fax", "k", 400),
        ("/operations/lookup", "k", 400),
        ("/operations/%00", None, 404),
        ("/captures?limit=0", None, 400),
        ("/captures?before=%00", None, 400),
        ("/nowhere", None, 404),
        ("/send/resend", None, 405),
    ],
)
def test_a_bad_read_gets_the_error_shape(app, path, key, status):
    app.send()

    assert app.get(path, key=key).error[::2] == (status, "fix_request")


def test_a_key_reads_only_its_own_environment(app):
    staging, development = app.with_key("staging"), app.with_key("development")
    sent, captured = app.send(), staging.send(key="other")

    assert staging.get(f"/operations/{sent.id}").status == 404
    assert staging.get("/operations/lookup?provider=resend", key="k").status == 404
    assert development.get(f"/captures/{captured.id}").status == 404
    assert app.get(f"/captures/{sent.id}").status == 404
    assert development.get("/captures").json == {"captures": [], "next": None}


def test_captures_are_paged_newest_first_until_they_expire(rig, app, monkeypatch):
    tester = app.with_key("development")
    for number in range(3):
        tester.send(key=None, text=str(number))

    first = tester.get("/captures?limit=2").json
    second = tester.get(f"/captures?limit=2&before={first['next']}").json

    assert [each["payload"] for each in first["captures"] + second["captures"]] == [payload("resend", n) for n in "210"]
    assert (second["next"], CapturePageSchema().validate(first)) == (None, {})
    monkeypatch.setattr(captures, "PAGE_BYTES", 1)
    assert tester.get("/captures").json["next"] == first["captures"][0]["operation_id"]
    rig.advance(DAY)
    assert tester.get("/captures").json["captures"] == []


def test_readiness_follows_redis_and_shows_the_last_sweep(rig):
    rig.sweep()
    rig.advance(90_000)

    ready = rig.request("GET", "/readyz")
    rig.redis.refuse_writes()
    unready = rig.request("GET", "/readyz")

    assert (ready.status, 90 <= ready.json["last_recovery_age_seconds"] < 120) == (200, True)
    assert (unready.status, unready.json["redis"], rig.request("GET", "/healthz").status) == (503, False, 200)


@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_reference_is_valid_and_its_page_needs_nothing_from_outside(rig):
    document, page = rig.request("GET", "/openapi.json").json, rig.request("GET", "/docs").body.decode()

    validate(document)
    assert set(ROUTES.values()) <= document["paths"].keys()
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert {rig.request("GET", asset).status for asset in assets if asset.startswith("/")} == {200}
    assert all(asset.startswith("/") for asset in assets)
