"""Nothing in a request changes who an SES message is from."""

from base64 import b64decode
from email import message_from_bytes, policy

import pytest
from marshmallow import ValidationError

from schemas.accounts import Account
from schemas.documents import load_json
from tests.fakes.samples import CREDENTIALS, payload
from tests.workers.providers.support import OPERATION_ID, account, build, changed, complaints, people, raw_email
from workers.providers import SEND_PROVIDERS

SES = SEND_PROVIDERS["ses"]
SENDER = CREDENTIALS["ses"]["sender"]
REST = b"To: ada@example.com\r\nSubject: a\r\n b\r\n\r\nFrom: a line of the body\r\n\xff"
SENDER_HEADERS = ["Sender", "return-PATH", "Resent-From", "Resent-Sender", "X-SES-FROM-ARN", "x-ses-return-path-arn"]


def sent_raw(request):
    return b64decode(load_json(request.body)["Content"]["Raw"]["Data"])


@pytest.mark.parametrize("claimed", [None, "shop@example.com", "Your Bank <SHOP@Example.com>"])
def test_the_configured_sender_is_sent_whatever_name_the_request_gives_it(claimed):
    request = build("ses", changed("ses", {"FromEmailAddress": claimed}))
    assert load_json(request.body)["FromEmailAddress"] == SENDER


@pytest.mark.parametrize(
    "claimed",
    [
        "eve@example.com",
        "shop@example.com <eve@example.com>",
        '"<shop@example.com>" <eve@example.com>',
        "eve@example.com (shop@example.com)",
        "eve@example.com, shop@example.com",
        "",
    ],
)
def test_any_other_sender_is_refused(claimed):
    assert list(complaints("ses", changed("ses", {"FromEmailAddress": claimed}))) == ["FromEmailAddress"]
    assert "From header" in complaints("ses", raw_email(f"From: {claimed}\r\n".encode() + REST))["Content.Raw.Data"]


@pytest.mark.parametrize("field", ["FromEmailAddressIdentityArn", "FeedbackForwardingEmailAddressIdentityArn"])
def test_an_identity_arn_is_refused(field):
    assert "operator" in complaints("ses", changed("ses", {field: "arn:aws:ses:us-east-1:1:identity/a"}))[field]


@pytest.mark.parametrize("header", ["From", "fRoM", *SENDER_HEADERS])
@pytest.mark.parametrize("kind", ["Simple", "Template"])
def test_a_sender_header_is_refused(kind, header):
    parts = payload("ses")["Content"].get(kind, {"TemplateName": "receipt"})
    content = {kind: parts | {"Headers": [{"Name": header, "Value": "eve@example.com"}]}}
    assert "operator" in complaints("ses", changed("ses", {"Content": content}))[f"Content.{kind}.Headers.0.Name"]


@pytest.mark.parametrize(
    "head",
    [
        *(f"{header}: eve@example.com\r\n".encode() for header in SENDER_HEADERS),
        b"fROM:\r\n\teve@example.com\r\n",
        b"From : eve@example.com\r\n",
        b"From\r\n : eve@example.com\r\n",
        b"From: shop@example.com,\r\n eve@example.com\r\n",
        b"From: shop@example.com\r\nFrom: eve@example.com\r\n",
        b"X-A: b\nFrom: eve@example.com\r\n",
        b"X-A: b\rFrom: eve@example.com\r\n",
        b"X-A: b\r\n\r\r\nFrom: eve@example.com\r\n",
        b" , eve@example.com\r\n",
        b"From eve@example.com\r\n",
        b"\r\nFrom: eve@example.com\r\n",
    ],
)
def test_a_raw_message_cannot_hide_a_sender(head):
    assert list(complaints("ses", raw_email(head + REST))) == ["Content.Raw.Data"]


@pytest.mark.parametrize("head", [b"", b"From: shop@example.com\r\n", b"FROM: Your Bank\r\n <shop@example.com>\r\n"])
@pytest.mark.parametrize("newline", [b"\r\n", b"\n"])
def test_a_raw_message_gets_the_configured_from_and_no_other_change(head, newline):
    request = build("ses", raw_email((head + REST).replace(b"\r\n", newline)))
    assert sent_raw(request) == (f"From: {SENDER}\r\n".encode() + REST).replace(b"\r\n", newline)


def test_mixed_line_endings_cannot_blur_where_the_headers_end():
    request = build("ses", raw_email(b"To: ada@example.com\r\nX-A: b\n\nSender: eve@example.com\r\n\r\nHi"))
    assert b"X-A: b\r\n\r\nSender" in sent_raw(request)


def test_a_sender_changed_after_validation_is_the_one_sent():
    document = raw_email(b"From: shop@example.com\r\n" + REST, FromEmailAddress="shop@example.com")
    request = SES.build(document, Account(CREDENTIALS["ses"] | {"sender": "new@example.com"}), OPERATION_ID)
    assert load_json(request.body)["FromEmailAddress"] == "new@example.com"
    assert sent_raw(request) == b"From: new@example.com\r\n" + REST


def test_without_an_account_only_the_comparison_is_dropped():
    SES.validate(raw_email(b"From: eve@example.com\r\n" + REST, FromEmailAddress="eve@example.com"), None)
    with pytest.raises(ValidationError, match="sender header"):
        SES.validate(raw_email(b"Sender: eve@example.com\r\n" + REST), None)


@pytest.mark.parametrize(("count", "cause"), [(0, "at least one"), (51, "51 recipients")])
def test_a_raw_message_without_a_destination_is_counted_by_its_headers(count, cause):
    message = "To: undisclosed:;\r\nBcc: " + ",\r\n ".join(people(count)) + "\r\n\r\nHi"
    assert cause in complaints("ses", raw_email(message.encode()))["Destination"]


@pytest.mark.parametrize("display_name", ["Café Zoë", "Shop, Inc."])
def test_the_operators_display_name_reaches_the_reader(display_name):
    sender = f'"{display_name}" <shop@example.com>'
    assert account("ses", sender=sender).credentials["sender"].isascii()
    message = message_from_bytes(sent_raw(build("ses", raw_email(REST), sender=sender)), policy=policy.default)
    assert [address.display_name for address in message["From"].addresses] == [display_name]
