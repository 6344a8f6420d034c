"""Twilio's two encodings and two logins."""

from base64 import b64encode
from urllib.parse import parse_qs

import pytest

from schemas.documents import dump_json, load_json, parse_form, parse_json
from tests.fakes.samples import CREDENTIALS, payload
from tests.workers.providers.support import FULL, build, changed
from workers.providers import SEND_PROVIDERS

TWILIO = SEND_PROVIDERS["twilio"]


@pytest.mark.parametrize(
    ("form", "document"),
    [
        ("ValidityPeriod=60", '{"ValidityPeriod": 60}'),
        ("ValidityPeriod=60", '{"ValidityPeriod": "60"}'),
        ("MaxPrice=0.50", '{"MaxPrice": 0.5}'),
        ("SmartEncoded=true&SendAsMms=False", '{"SmartEncoded": true, "SendAsMms": "false"}'),
        ("MediaUrl=a", '{"MediaUrl": "a"}'),
        ("MediaUrl=a", '{"MediaUrl": ["a"]}'),
        ("MediaUrl=b&MediaUrl=a", '{"MediaUrl": ["b", "a"]}'),
        ('ContentVariables={"2": "b", "1": "a"}', '{"ContentVariables": {"1": "a", "2": "b"}}'),
        ("To=+12025550123&From=whatsapp:+12025550100", '{"To": "+12025550123", "From": "whatsapp:+12025550100"}'),
        ("Body=007&StatusCallback=", '{"Body": "007", "MediaUrl": [], "From": null}'),
    ],
)
def test_a_form_and_its_json_normalize_alike(form, document):
    assert TWILIO.normalize(parse_form(form.encode())) == TWILIO.normalize(parse_json(document.encode()))


@pytest.mark.parametrize("body", ["true", "007", " 12", '{"a": 1}'])
def test_a_body_is_never_reinterpreted(body):
    assert TWILIO.normalize({"Body": [body]}) == {"Body": body}


def test_the_form_that_we_send_normalizes_to_the_stored_payload():
    stored = load_json(dump_json(TWILIO.normalize(FULL["twilio"])))
    assert TWILIO.normalize(parse_form(build("twilio", stored).body)) == stored


@pytest.mark.parametrize("to", ["12345", "(202) 555-0123", "whatsapp:+12025550123", "messenger:17", "DE" + "a" * 32])
@pytest.mark.parametrize("sender", ["Shop Ltd", "54321"])
def test_every_kind_of_address_is_forwarded(to, sender):
    sent = parse_qs(build("twilio", changed("twilio", {"To": to, "From": sender})).body.decode())
    assert (sent["To"], sent["From"]) == ([to], [sender])


def test_an_api_key_logs_in_to_the_same_account():
    request = build("twilio", payload("twilio"), auth_token=None, api_key_sid="SK1", api_key_secret="s")
    assert request.headers["Authorization"] == "Basic " + b64encode(b"SK1:s").decode()
    assert CREDENTIALS["twilio"]["account_sid"] in request.url


def test_half_an_api_key_is_refused():
    assert "api_key_secret" in TWILIO.credentials_schema.validate(CREDENTIALS["twilio"] | {"api_key_sid": "SK1"})
