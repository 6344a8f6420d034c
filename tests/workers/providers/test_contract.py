"""What holds for all six providers."""

import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from marshmallow import ValidationError

from schemas.documents import dump_json
from schemas.errors import invalid_fields
from schemas.messages import Reply
from tests.fakes import provider as behaviours
from tests.fakes.samples import CREDENTIALS, PROVIDERS, ROUTES, payload
from tests.workers.providers.support import FULL, NOW_MS, OPERATION_ID, RICH, account, build, complaints, send
from workers.providers import SEND_PROVIDERS
from workers.providers.base import Accepted, Cause, Refused

each_provider = pytest.mark.parametrize("name", PROVIDERS)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

SCALARS = st.none() | st.booleans() | st.integers() | st.decimals(allow_nan=False, allow_infinity=False) | st.text()
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3), max_leaves=5
)
ODD_VALUES = [None, True, 0, -1, 10**40, "", " ", "\r\n", "é", [], [None], [""], [[]], [{}], {}, {"": None}]


def paths(value, above=()):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        yield (*above, key)
        yield from paths(member, (*above, key))


def replaced(document, path, value):
    if not path:
        return value
    copy = document.copy()
    copy[path[0]] = replaced(document[path[0]], path[1:], value)
    return copy


def check_built_or_refused(name, document):
    try:
        request = build(name, document)
    except ValidationError as error:
        answer = invalid_fields(error)
    else:
        assert request.body
        assert SEND_PROVIDERS[name].imitate(SEND_PROVIDERS[name].normalize(document), "id", NOW_MS).body
        return
    assert answer.details["fields"]


def test_the_six_providers_have_their_routes():
    assert {name: provider.route for name, provider in SEND_PROVIDERS.items()} == ROUTES


def test_importing_the_providers_leaves_botocore_unloaded():
    script = "import sys, workers.providers; sys.exit('botocore' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3]).returncode == 0


@each_provider
def test_the_example_is_sent_and_accepted(name, fake):
    reply = send(name, SEND_PROVIDERS[name].example, fake.url)
    [received] = fake.requests
    assert received.provider == name
    assert SEND_PROVIDERS[name].classify(reply) == Accepted(received.message_id)


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("ses", "https://email.us-east-1.amazonaws.com/v2/email/outbound-emails"),
        ("postmark", "https://api.postmarkapp.com/email"),
        ("resend", "https://api.resend.com/emails"),
        ("twilio", f"https://api.twilio.com/2010-04-01/Accounts/AC{'0' * 32}/Messages.json"),
        ("telnyx", "https://api.telnyx.com/v2/messages"),
        ("aws", "https://sms-voice.us-east-1.amazonaws.com/"),
    ],
)
def test_without_a_base_url_the_request_names_the_providers_host(name, url):
    assert build(name, payload(name)).url == url


@pytest.mark.parametrize(("name", "document"), RICH)
def test_the_payload_is_left_unchanged(name, document):
    before = deepcopy(document)
    build(name, document)
    assert document == before


@each_provider
def test_a_capture_is_validated_without_an_account(name):
    provider = SEND_PROVIDERS[name]
    provider.validate(provider.normalize(FULL[name]), None)
    with pytest.raises(ValidationError):
        provider.validate({}, None)


@each_provider
def test_null_stands_for_any_optional_field(name):
    assert build(name, dict.fromkeys(FULL[name]) | payload(name)).body


@each_provider
def test_a_field_in_the_wrong_case_gets_its_spelling(name):
    field = next(iter(payload(name)))
    document = payload(name)
    document[field.swapcase()] = document.pop(field)
    assert complaints(name, document) == {field.swapcase(): f"Unknown field. Did you mean {field}?"}


@each_provider
@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        (behaviours.refuse, Cause.REQUEST),
        (behaviours.rate_limit, Cause.RATE_LIMIT),
        (behaviours.bad_credentials, Cause.CREDENTIALS),
    ],
)
def test_a_refusal_gives_its_cause(name, behaviour, cause, fake):
    fake.script(behaviour)
    verdict = SEND_PROVIDERS[name].classify(send(name, payload(name), fake.url))
    assert verdict.cause is cause
    assert verdict.code
    assert verdict.message


@each_provider
@pytest.mark.parametrize("behaviour", [behaviours.accept, behaviours.refuse, behaviours.rate_limit])
def test_a_timeout_redirect_or_server_error_proves_nothing_whatever_its_body(name, behaviour, fake):
    fake.script(behaviour)
    reply = send(name, payload(name), fake.url)
    for status in (100, 301, 307, 408, 500, 502, 503, 504):
        assert SEND_PROVIDERS[name].classify(Reply(status, reply.headers, reply.body)) is None


@each_provider
@pytest.mark.parametrize(
    "body",
    [b"", b"<html>Denied</html>", b"{}", b"[]", b"null", b'{"message": "Forbidden"}', b"\xff", b"[" * 100_000],
    ids=lambda body: repr(body[:24]),
)
def test_a_foreign_body_proves_nothing_except_under_a_429(name, body):
    classify = SEND_PROVIDERS[name].classify
    assert {classify(Reply(status, {}, body)) for status in (200, 201, 400, 401, 403, 404, 422)} == {None}
    assert classify(Reply(429, {}, body)).cause is Cause.RATE_LIMIT


@each_provider
@pytest.mark.parametrize("message_id", [None, "", "a\0b", "a\nb", "x" * 129, 17, ["a"]])
def test_a_success_without_a_storable_id_proves_nothing(name, message_id):
    provider = SEND_PROVIDERS[name]
    assert provider.classify(provider.imitate(payload(name), message_id, NOW_MS)) is None


@each_provider
@pytest.mark.parametrize("sent", [FULL, {name: {} for name in PROVIDERS}], ids=["full", "erased"])
def test_an_imitation_is_accepted_under_its_invented_id(name, sent):
    provider = SEND_PROVIDERS[name]
    message_id = provider.invent_message_id(OPERATION_ID)
    assert message_id != provider.invent_message_id("another")
    assert provider.classify(provider.imitate(sent[name], message_id, NOW_MS)) == Accepted(message_id)


@each_provider
def test_credentials_load_to_a_fixed_point_and_each_field_is_required(name):
    schema = SEND_PROVIDERS[name].credentials_schema
    assert schema.load(account(name).credentials) == CREDENTIALS[name]
    for field in CREDENTIALS[name]:
        assert field in schema.validate({key: value for key, value in CREDENTIALS[name].items() if key != field})


@each_provider
@pytest.mark.parametrize("spoil", ["{}\n", "{}\r\nX-Evil: 1", "{}\0", "{}\ud800", ""], ids=ascii)
def test_a_credential_that_would_break_a_request_is_refused(name, spoil):
    for field, value in CREDENTIALS[name].items():
        errors = SEND_PROVIDERS[name].credentials_schema.validate(CREDENTIALS[name] | {field: spoil.format(value)})
        assert list(errors) == [field]


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("aws", "region", "example.com/us-east-1"),
        ("ses", "region", "us-east-1.example.com"),
        ("aws", "access_key_id", "AKID/other"),
        ("twilio", "account_sid", "AC1/../AC2"),
    ],
)
def test_a_credential_cannot_redirect_a_request(name, field, value):
    assert field in SEND_PROVIDERS[name].credentials_schema.validate(CREDENTIALS[name] | {field: value})


@pytest.mark.parametrize(("name", "document"), RICH)
def test_an_odd_value_in_any_place_is_built_or_refused(name, document):
    for path in paths(document):
        for value in ODD_VALUES:
            check_built_or_refused(name, replaced(document, path, value))


@pytest.mark.parametrize(("name", "document"), RICH)
@seeded
@given(data=st.data())
def test_any_json_is_built_or_refused(name, document, data):
    path = data.draw(st.sampled_from([(), *paths(document)]))
    value = data.draw(JSON if path else st.dictionaries(st.sampled_from(list(document)) | st.text(), JSON, max_size=4))
    check_built_or_refused(name, replaced(document, path, value))


@pytest.mark.parametrize(("name", "document"), RICH[: len(FULL)])
@pytest.mark.parametrize("unit", ['\\"', "(", "<", " ", "a@", "1"])
def test_long_repetitive_text_in_any_place_is_built_or_refused(name, document, unit):
    # A pattern that backtracks would make this test crawl.
    for path in paths(document):
        check_built_or_refused(name, replaced(document, path, unit * 24_000 + "x"))


@each_provider
def test_a_flood_of_unknown_fields_gets_a_short_answer(name):
    with pytest.raises(ValidationError) as raised:
        build(name, {f"field{number}": 1 for number in range(100_000)})
    assert len(raised.value.messages) == 20


@seeded
@given(
    status=st.sampled_from([200, 201, 400, 401, 409, 422, 429]),
    document=st.dictionaries(
        st.sampled_from(["ErrorCode", "Message", "MessageId", "__type", "code", "data", "errors", "message", "name"]),
        JSON | st.lists(st.dictionaries(st.sampled_from(["code", "detail"]), JSON), max_size=2),
    ),
)
def test_any_reply_is_classified(status, document):
    for provider in SEND_PROVIDERS.values():
        verdict = provider.classify(Reply(status, {}, dump_json(document)))
        assert isinstance(verdict, Accepted | Refused | None)
        assert not isinstance(verdict, Refused) or (verdict.code + verdict.message).isprintable()
