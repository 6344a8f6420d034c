"""What we send and imitate, against Twilio's and Resend's own OpenAPI files."""

import json
from pathlib import Path
from urllib.parse import parse_qs

import jsonschema
import pytest

from tests.fakes.samples import CREDENTIALS, payload
from tests.workers.providers.support import FULL, NOW_MS, OPERATION_ID, TEMPLATED, send
from workers.providers import SEND_PROVIDERS

SPECS = Path(__file__).resolve().parents[4] / "shared/reference/provider-specs"
TWILIO_PATH = "/2010-04-01/Accounts/{AccountSid}/Messages.json"

pytestmark = pytest.mark.skipif(not SPECS.is_dir(), reason="The providers' OpenAPI files are not beside this checkout.")


def request_schema(file_name, path, received):
    spec = json.loads((SPECS / file_name).read_text())
    content = spec["paths"][path][received.method.lower()]["requestBody"]["content"]
    return content[received.headers["content-type"]]["schema"] | {"components": spec["components"]}


def read_form_field(values, schema):
    if schema.get("type") == "array":
        return values
    [value] = values
    return json.loads(value) if schema.get("type") in ("integer", "number", "boolean") else value


def test_every_twilio_field_is_sent_as_the_spec_types_it(fake):
    # MessageIntent is in the SDK and not yet in the spec.
    send("twilio", FULL["twilio"] | {"MessageIntent": None}, fake.url)
    [received] = fake.requests
    schema = request_schema("twilio-messages.json", TWILIO_PATH, received)
    form = parse_qs(received.body.decode())
    assert received.path == TWILIO_PATH.format(AccountSid=CREDENTIALS["twilio"]["account_sid"])
    assert form.keys() == schema["properties"].keys()
    jsonschema.validate({name: read_form_field(form[name], schema["properties"][name]) for name in form}, schema)


def test_an_imitated_twilio_message_has_the_specs_fields():
    twilio = SEND_PROVIDERS["twilio"]
    components = json.loads((SPECS / "twilio-messages.json").read_text())["components"]
    schema = components["schemas"]["api.v2010.account.message"] | {"components": components}
    message = json.loads(twilio.imitate(FULL["twilio"], twilio.invent_message_id(OPERATION_ID), NOW_MS).body)
    assert message.keys() == schema["properties"].keys()
    given = {name: value for name, value in message.items() if value or not schema["properties"][name].get("nullable")}
    jsonschema.validate(given, schema)


@pytest.mark.parametrize(
    "document", [payload("resend"), FULL["resend"], TEMPLATED["resend"] | {"from": "a@example.com", "subject": "Hi"}]
)
def test_a_resend_request_fits_the_spec(document, fake):
    send("resend", document, fake.url)
    [received] = fake.requests
    schema = request_schema("resend-emails.json", received.path, received)
    jsonschema.validate(json.loads(received.body), schema)
    ours = {field.data_key or name for name, field in SEND_PROVIDERS["resend"].request_schema.fields.items()}
    assert ours == schema["components"]["schemas"]["SendEmailRequest"]["properties"].keys()
