"""SES and AWS SMS, against botocore's models, its endpoint rules, its signatures and moto."""

import json
from datetime import UTC, datetime
from email import message_from_string
from email.message import EmailMessage

import botocore.session
import pytest
from botocore.endpoint_provider import EndpointProvider
from botocore.validate import validate_parameters
from marshmallow import fields
from moto.core import DEFAULT_ACCOUNT_ID
from moto.server import ThreadedMotoServer
from moto.ses.models import ses_backends

from schemas.messages import Request
from tests.fakes.samples import CREDENTIALS, payload
from tests.workers.providers.sdks import AWS_SERVICES, aws_client, with_blobs
from tests.workers.providers.support import FILE, FULL, TEMPLATED, build, raw_email, send, stamped
from workers.providers import SEND_PROVIDERS
from workers.providers.aws_signing import sign
from workers.providers.base import Accepted, Cause

OPERATIONS = {"ses": "SendEmail", "aws": "SendTextMessage"}
SIGNING_NAMES = {"ses": "ses", "aws": "sms-voice"}
SES = SEND_PROVIDERS["ses"]

both_services = pytest.mark.parametrize("name", OPERATIONS)


def input_shape(name):
    model = botocore.session.get_session().get_service_model(AWS_SERVICES[name])
    return model.operation_model(OPERATIONS[name]).input_shape


def modelled_names(shape):
    if shape.type_name == "list":
        return [modelled_names(shape.member)]
    if shape.type_name == "structure":
        return {name: modelled_names(member) for name, member in shape.members.items()}
    return None


def declared_names(field):
    if isinstance(field, fields.List):
        return [declared_names(field.inner)]
    if isinstance(field, fields.Nested):
        return {name: declared_names(member) for name, member in field.schema.fields.items()}
    return None


@both_services
def test_our_field_names_are_the_models(name):
    assert declared_names(fields.Nested(SEND_PROVIDERS[name].request_schema)) == modelled_names(input_shape(name))


@pytest.mark.parametrize(("name", "document"), [("ses", FULL["ses"]), ("ses", TEMPLATED["ses"]), ("aws", FULL["aws"])])
def test_what_we_send_passes_botocores_validation(name, document):
    sent = json.loads(build(name, document).body)
    validate_parameters(with_blobs(sent), input_shape(name))
    assert sent == stamped(name, document)


@both_services
@pytest.mark.parametrize("region", ["eu-west-1", "cn-north-1", "us-gov-west-1", "eusc-de-east-1", "us-iso-east-1"])
def test_the_host_is_the_one_botocore_resolves(name, region):
    loader = botocore.session.get_session().get_component("data_loader")
    rules = loader.load_service_model(AWS_SERVICES[name], "endpoint-rule-set-1")
    endpoint = EndpointProvider(rules, loader.load_data("partitions")).resolve_endpoint(Region=region)
    assert build(name, payload(name), region=region).url.startswith(f"{endpoint.url}/")


@both_services
@pytest.mark.parametrize("session_token", [None, "dummy/session+token="])
def test_our_signature_equals_botocores(name, session_token, fake, monkeypatch):
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2027, 1, 15, tzinfo=UTC))
    with aws_client(name, fake.url, session_token) as client:
        (client.send_email if name == "ses" else client.send_text_message)(**payload(name))
    [theirs] = fake.requests
    headers = {key: theirs.headers[key] for key in ("content-type", "x-amz-target") if key in theirs.headers}
    credentials = CREDENTIALS[name] | {"session_token": session_token}
    ours = sign(Request("POST", fake.url + theirs.path, headers, theirs.body), SIGNING_NAMES[name], credentials)
    assert ours.headers["Authorization"] == theirs.headers["authorization"]
    assert ours.headers.get("X-Amz-Security-Token") == session_token


@both_services
def test_the_signature_covers_the_request_as_it_arrives(name, fake, monkeypatch):
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2027, 1, 15, tzinfo=UTC))
    send(name, FULL[name], fake.url)
    [arrived] = fake.requests
    signed_names = arrived.headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    headers = {key: arrived.headers[key] for key in signed_names}
    again = sign(
        Request("POST", fake.url + arrived.path, headers, arrived.body), SIGNING_NAMES[name], CREDENTIALS[name]
    )
    assert again.headers["Authorization"] == arrived.headers["authorization"]


@pytest.fixture(scope="module")
def moto_url():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    url = "http://{}:{}".format(*server.get_host_and_port())
    with aws_client("ses", url) as client:
        client.create_email_identity(EmailIdentity="shop@example.com")
    yield url
    server.stop()


def deliver_to_moto(document, url):
    verdict = SES.classify(send("ses", document, url))
    kept = ses_backends[DEFAULT_ACCOUNT_ID]["us-east-1"].sent_messages[-1]
    assert verdict == Accepted(kept.id)
    assert kept.source == CREDENTIALS["ses"]["sender"]
    return kept


@pytest.mark.parametrize("document", [payload("ses"), FULL["ses"]], ids=["simple", "attachments"])
def test_moto_takes_a_simple_message(document, moto_url):
    kept = deliver_to_moto(document, moto_url)
    assert kept.destinations == document["Destination"]
    assert kept.subject == document["Content"]["Simple"]["Subject"]["Data"]


def test_moto_takes_a_raw_message_with_its_attachment_intact(moto_url):
    message = EmailMessage()
    message["To"] = "ada@example.com"
    message.set_content("Attached.")
    message.add_attachment(FILE, "application", "pdf", filename="receipt.pdf")
    kept = deliver_to_moto(raw_email(message.as_bytes()), moto_url)
    assert message_from_string(kept.raw_data).get_payload(1).get_payload(decode=True) == FILE


def test_motos_refusal_is_read(moto_url):
    verdict = SES.classify(send("ses", payload("ses"), moto_url, sender="unverified@example.com"))
    assert (verdict.cause, verdict.code) == (Cause.REQUEST, "MessageRejected")
