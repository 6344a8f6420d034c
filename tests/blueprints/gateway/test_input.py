"""Requests as people really send them, and bad ones."""

import json
from urllib.parse import urlencode

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from schemas.limits import DOCUMENT_DEPTH_MAX, DOCUMENT_VALUES_MAX
from tests.fakes.samples import PROVIDERS, payload
from workers.providers import SEND_PROVIDERS

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])

EMAIL = payload("resend", "Grüße")
TEXT = json.dumps(EMAIL, ensure_ascii=False)
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def templated(variables):
    return b'{"from":"a@example.com","to":"b@example.com","template":{"id":"t","variables":%s}}' % variables


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (json.dumps(dict(reversed(EMAIL.items())), indent=2).replace("\n", "\r\n").encode(), "application/json"),
        (TEXT.encode("utf-8-sig"), "application/json; charset=UTF-8"),
        (TEXT.encode("utf-16"), "application/json"),
        (TEXT.encode("latin-1"), 'Application/JSON; Charset="ISO-8859-1"'),
        (TEXT.encode(), FORM["Content-Type"]),
        (TEXT.encode(), "text/plain"),
    ],
)
def test_another_spelling_of_the_same_request_replays(app, body, content_type):
    first = app.send(body=EMAIL)

    again = app.request("POST", "/send/resend/", body, key="k", headers={"Content-Type": content_type})

    assert (again.status, again.id) == (200, first.id)


def test_twilios_form_and_json_are_the_same_request(app, provider):
    message = payload("twilio", "Grüße & more") | {"ValidityPeriod": 60}
    first = app.send("twilio", body=urlencode(message).encode(), headers=FORM)

    assert (first.status, app.send("twilio", body=message).id) == (201, first.id)
    assert app.send("twilio", body=json.dumps(message).encode(), headers=FORM).id == first.id


def test_numbers_compare_exactly_and_reach_the_provider_unrounded(app, provider):
    first = app.send(body=templated(b'{"id":9007199254740993,"total":10.50}'))

    assert b'{"id":9007199254740993,"total":10.50}' in provider.requests[0].body
    assert app.send(body=templated(b'{"total":1.05e1,"id":9007199254740993.0}')).id == first.id
    assert app.send(body=templated(b'{"id":9007199254740992,"total":10.50}')).status == 409


def test_commas_inside_text_do_not_count_as_values(app):
    assert app.send(text='",[' * DOCUMENT_VALUES_MAX).status == 200


def test_a_nul_character_is_kept(app, provider):
    assert app.send(text="a\u0000b").status == 200
    assert json.loads(provider.requests[0].body)["text"] == "a\u0000b"


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"", {}, 400, "not valid JSON"),
        (b'{"to": }', {}, 400, "line 1, column 8"),
        (b"[]", {}, 400, "one JSON object"),
        (b'{"amount":1,"amount":2}', {}, 400, "amount: The key appears more than once"),
        (b'{"text":"\\ud83d"}', {}, 400, "text: Holds half of a UTF-16 surrogate pair"),
        (b'{"\\ud83d":1}', {}, 400, "surrogate pair"),
        (b'{"n":NaN}', {}, 400, "NaN"),
        (b'{"n":%s}' % (b"9" * 5000), {}, 400, "too many digits"),
        (b'{"n":%se0}' % (b"9" * 5000), {}, 400, "too many digits"),
        (b'{"n":1e99999999999999999999}', {}, 400, "too many digits"),
        (b'{"a":' * (DOCUMENT_DEPTH_MAX + 1) + b"1" + b"}" * (DOCUMENT_DEPTH_MAX + 1), {}, 400, "nested more than"),
        (b"[" * 50_000, {}, 400, "nested more than"),
        (b'{"a":[%s0]}' % (b"0," * DOCUMENT_VALUES_MAX), {}, 400, "more than 500,000 values"),
        (('["\\"",%s0]' % ("0," * DOCUMENT_VALUES_MAX)).encode("utf-16"), {}, 400, "500,000 values"),
        (TEXT.encode("latin-1"), {}, 400, "not valid utf-8"),
        (TEXT.encode(), {"Content-Type": "application/json; charset=punycode"}, 415, "charset"),
        (b"\x1f\x8b", {"Content-Encoding": "gzip"}, 415, "uncompressed"),
        (b"--b--", {"Content-Type": "multipart/form-data; boundary=b"}, 415, "Multipart"),
        (EMAIL | {"to": [f"n{n}@example.com" for n in range(51)]}, {}, 400, "50"),
        (EMAIL | {"subjekt": "Hi"}, {}, 400, "subjekt"),
        (EMAIL | {"to": 7}, {}, 400, "to"),
        (EMAIL, {"Send-Before": "tomorrow"}, 400, "Send-Before: Use RFC 3339"),
        (EMAIL, {"Send-Before": "2090-01-01T00:00:00"}, 400, "no zone"),
        (EMAIL, {"Send-Before": "3786912000000"}, 400, "milliseconds"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause_costs_nothing_and_holds_no_key(rig, app, body, headers, status, cause):
    refused = app.send(body=body, headers=headers)

    assert (refused.status, refused.json["retry"]) == (status, "fix_request")
    assert cause in refused.json["message"]
    assert (app.used, rig.redis.client.keys("onceward:claim:*")) == (0, [])
    assert app.send().replayed is False


@pytest.mark.parametrize(
    "deadline", ["2090-01-01T00:00:00Z", "2090-01-01 01:00:00.5+01:00", "Sun, 01 Jan 2090 00:00:00 GMT", "3786912000"]
)
def test_send_before_takes_the_usual_formats(app, deadline):
    assert app.send(headers={"Send-Before": deadline}).status == 200


def test_a_stored_answer_replays_whatever_validation_now_says(app, monkeypatch):
    first = app.send()
    monkeypatch.setattr(SEND_PROVIDERS["resend"], "validate", pytest.fail)

    assert app.send().body == first.body


def on_the_wire(key):
    return key.encode().decode("latin-1")


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("abc", " \tabc ", True),
        ("abc", '"abc"', True),
        ('a"b', '"a\\"b"', True),
        ("abc", "abc, abc", True),
        ("注文-1", "注文-1", True),
        ("é" * 127 + "a", "é" * 127 + "a", True),
        ("abc", "ABC", False),
        ("a", "a,b", False),
        ("7", "7,7", False),
        ("7,7", '"7,7"', True),
        ("a,b", "a,b, a,b", True),
        ("a, b", '"a, b", "a, b"', True),
        ("注文-1", "注文-2", False),
    ],
)
def test_which_keys_are_the_same(app, first, second, is_same):
    app.send(key=on_the_wire(first))

    assert app.send(key=None, headers={"X-GM-Idempotency-Key": on_the_wire(second)}).replayed is is_same


@pytest.mark.parametrize("key", ["", " \t", '""', "a\tb", "a\x7f", "a" * 256, on_the_wire("é" * 128), "caf\xe9"])
def test_a_bad_key_is_refused(app, key):
    assert (app.send(key=key).error, app.used) == ((400, "invalid_idempotency_key", "fix_request"), 0)


def test_the_common_misspelling_of_the_header_protects_too(app):
    app.send(key=None, headers={"X-Idempotency-Key": "k"})

    assert app.send().replayed


def test_two_key_headers_must_agree(app):
    assert app.send(key="a", headers={"X-GM-Idempotency-Key": "b"}).json["code"] == "invalid_idempotency_key"
    assert app.send(key="a", headers={"X-GM-Idempotency-Key": '"a"'}).status == 200


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize("name", PROVIDERS)
def test_no_value_in_any_field_is_a_server_error(app, name):
    tester = app.with_key("development")
    fields = sorted(field.data_key or own for own, field in SEND_PROVIDERS[name].request_schema.fields.items())

    @settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.dictionaries(st.sampled_from(fields), VALUES, max_size=2))
    def check(changes):
        assert tester.send(name, key=None, body=payload(name) | changes).status in (200, 201, 400)

    check()
