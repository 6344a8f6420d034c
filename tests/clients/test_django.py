"""The Django email backend, against a running gateway."""

import json
from base64 import b64encode
from email.message import MIMEPart
from email.mime.image import MIMEImage

import pytest
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMessage, EmailMultiAlternatives, get_connection, send_mail, send_mass_mail
from django.test import override_settings
from django.utils.functional import lazystr

from onceward_client import Bearer, KeyScopeError, NewKeyError, ReconcileError, idempotency_key
from tests.fakes.provider import lose_reply, refuse
from tests.fakes.samples import EMAIL

if not settings.configured:
    settings.configure(EMAIL_BACKEND="onceward_client.django.EmailBackend")

PLAIN = ("Receipt", "Thank you", "shop@example.com", ["ada@example.com"])
PNG = b"\x89PNG\x00\xff"
PNG_64, CSV_64 = b64encode(PNG).decode(), b64encode("é,1".encode()).decode()
CSV_TYPE = "text/csv; charset=utf-8"

ON_THE_WIRE = {
    "resend": {
        "from": "Shop <shop@example.com>",
        "to": ["Zoë <zoe@example.com>", "ada@example.com"],
        "cc": ["cc@example.com"],
        "bcc": ["bcc@example.com"],
        "reply_to": ["help@example.com"],
        "subject": "Reçu",
        "text": "Thanks",
        "html": "<img src=cid:logo>",
        "headers": {"X-Order": "7"},
        "attachments": [
            {"filename": "a.csv", "content": CSV_64, "content_type": CSV_TYPE},
            {"filename": "attachment.png", "content": PNG_64, "content_type": "image/png", "content_id": "logo"},
        ],
    },
    "postmark": {
        "From": "Shop <shop@example.com>",
        "To": "Zoë <zoe@example.com>, ada@example.com",
        "Cc": "cc@example.com",
        "Bcc": "bcc@example.com",
        "ReplyTo": "help@example.com",
        "Subject": "Reçu",
        "TextBody": "Thanks",
        "HtmlBody": "<img src=cid:logo>",
        "Headers": [{"Name": "X-Order", "Value": "7"}],
        "Attachments": [
            {"Name": "a.csv", "Content": CSV_64, "ContentType": CSV_TYPE},
            {"Name": "attachment.png", "Content": PNG_64, "ContentType": "image/png", "ContentID": "cid:logo"},
        ],
    },
    "ses": {
        "FromEmailAddress": "Shop <shop@example.com>",
        "Destination": {
            "ToAddresses": ["=?utf-8?q?Zo=C3=AB?= <zoe@example.com>", "ada@example.com"],
            "CcAddresses": ["cc@example.com"],
            "BccAddresses": ["bcc@example.com"],
        },
        "ReplyToAddresses": ["help@example.com"],
        "Content": {
            "Simple": {
                "Subject": {"Data": "Reçu", "Charset": "UTF-8"},
                "Body": {"Text": {"Data": "Thanks"}, "Html": {"Data": "<img src=cid:logo>"}},
                "Headers": [{"Name": "X-Order", "Value": "7"}],
                "Attachments": [
                    {
                        "FileName": "a.csv",
                        "RawContent": CSV_64,
                        "ContentType": CSV_TYPE,
                        "ContentDisposition": "ATTACHMENT",
                        "ContentTransferEncoding": "BASE64",
                    },
                    {
                        "FileName": "attachment.png",
                        "RawContent": PNG_64,
                        "ContentType": "image/png",
                        "ContentId": "logo",
                        "ContentDisposition": "INLINE",
                        "ContentTransferEncoding": "BASE64",
                    },
                ],
            }
        },
    },
}


@pytest.fixture(autouse=True)
def app(live, provider):
    app = live.new_app(provider.url)
    with override_settings(
        ONCEWARD_EMAIL={"base_url": live.url, "credential": Bearer(app.secret), "provider": "resend"}
    ):
        yield app


def message_in(received):
    """Less the field in which the gateway stamps the operation's id."""
    stamps = ("tags", "Metadata", "EmailTags")
    return {name: value for name, value in json.loads(received.body).items() if name not in stamps}


def full_message(connection):
    message = EmailMultiAlternatives(
        lazystr("Reçu"),
        "Thanks",
        "Shop <shop@example.com>",
        ["Zoë <zoe@example.com>", "ada@example.com"],
        cc=["cc@example.com"],
        bcc=["bcc@example.com"],
        reply_to=["help@example.com"],
        headers={"X-Order": 7, "Idempotency-Key": "order-7/receipt"},
        connection=connection,
    )
    message.attach_alternative("<img src=cid:logo>", "text/html")
    message.attach("a.csv", "é,1")
    logo = MIMEImage(PNG, "png")
    logo["Content-ID"] = "<logo>"
    message.attach(logo)
    return message


@pytest.mark.parametrize("name", EMAIL)
def test_every_part_of_a_message_arrives_and_a_rebuilt_one_is_replayed(provider, name):
    assert [full_message(get_connection(provider=name)).send() for _ in range(2)] == [1, 1]

    [received] = provider.requests
    assert message_in(received) == ON_THE_WIRE[name]


def test_an_html_body_address_headers_and_a_modern_part_are_understood(provider):
    message = EmailMessage(*PLAIN, headers={"reply-to": "help@example.com", "From": "other@example.com"})
    message.content_subtype = "html"
    part = MIMEPart()
    part.set_content(PNG, "image", "png", disposition="attachment", filename="a.png", cid="<a>")
    message.attachments.append(part)
    message.send()

    assert message_in(provider.requests[0]) == {
        "from": "other@example.com",
        "to": ["ada@example.com"],
        "reply_to": ["help@example.com"],
        "subject": "Receipt",
        "html": "Thank you",
        "attachments": [{"filename": "a.png", "content": PNG_64, "content_type": "image/png"}],
    }


def test_a_block_gives_send_mail_its_key_and_without_one_each_call_sends(provider):
    for _ in range(2):
        with idempotency_key("k"):
            send_mail(*PLAIN)
    assert provider.count == 1

    assert (send_mass_mail([PLAIN, PLAIN]), provider.count) == (2, 3)


def test_two_messages_under_one_block_send_neither(provider):
    with idempotency_key("k"), pytest.raises(KeyScopeError):
        send_mass_mail([PLAIN, PLAIN], fail_silently=True)

    assert provider.count == 0


@pytest.mark.parametrize(("fault", "error"), [(refuse, NewKeyError), (lose_reply, ReconcileError)])
def test_a_failure_raises_unless_it_is_to_be_silent(provider, caplog, fault, error):
    provider.script(fault, fault)
    with pytest.raises(error):
        send_mail(*PLAIN)

    assert (send_mass_mail([PLAIN, PLAIN], fail_silently=True), provider.count) == (1, 3)
    assert f"retry {error.retry}" in caplog.text


def test_what_a_provider_cannot_carry_is_refused_rather_than_dropped(provider):
    with pytest.raises(ValueError, match="text/calendar"):
        EmailMultiAlternatives(*PLAIN, alternatives=[("BEGIN", "text/calendar")]).send()
    with pytest.raises(ValueError, match="To and Cc"):
        EmailMessage(*PLAIN, headers={"To": "list@example.com"}).send()

    assert get_connection().send_messages([EmailMessage("No recipient", "Hello")]) == provider.count == 0


def test_a_provider_that_sends_no_email_is_a_configuration_error():
    with pytest.raises(ImproperlyConfigured, match="resend, postmark, ses"):
        get_connection(provider="twilio")
