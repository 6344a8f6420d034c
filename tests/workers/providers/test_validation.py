"""Bad requests are refused by field and cause. Unusual ones that a provider takes are forwarded as they came."""

from base64 import b64encode, encodebytes
from decimal import Decimal

import pytest

from schemas.documents import load_json
from schemas.limits import MIB
from tests.workers.providers.support import ABSENT, FILE, FILE_BASE64, build, changed, complaints, people, stamped

INJECTION = "a@example.com\r\nBcc: eve@example.com"
SIMPLE = "Content.Simple"
WRAPPED = encodebytes(FILE).decode()


def postmark_file(content):
    return {"Attachments": [{"Name": "a.bin", "Content": content, "ContentType": "application/octet-stream"}]}


def resend_file(content):
    return {"attachments": [{"filename": "a.bin", "content": content}]}


def ses_file(content):
    return {f"{SIMPLE}.Attachments": [{"FileName": "a.bin", "RawContent": content}]}


BAD = [
    ("ses", {"Destination": ABSENT}, "Destination", "at least one"),
    ("ses", {"Destination.ToAddresses": "ada@example.com"}, "Destination.ToAddresses", "list"),
    ("ses", {"Destination.CcAddresses": people(50)}, "Destination", "51 recipients"),
    ("ses", {"Destination.ToAddresses": [INJECTION]}, "Destination.ToAddresses.0", "line break"),
    ("ses", {"Destination.ToAddresses": [",".join(people(2))]}, "Destination.ToAddresses.0", "one address"),
    ("ses", {"Destination.ToAdresses": []}, "Destination.ToAdresses", "Did you mean ToAddresses?"),
    ("ses", {"Content": {}}, "Content", "exactly one"),
    ("ses", {"Content.Template": {"TemplateName": "a"}}, "Content", "exactly one"),
    ("ses", {"Content": {"Template": {}}}, "Content.Template.TemplateName", "Give"),
    ("ses", {"Content": {"Raw": {"Data": "To: ada@example.com"}}}, "Content.Raw.Data", "base64"),
    ("ses", {f"{SIMPLE}.Body": {}}, f"{SIMPLE}.Body.Text", "Give Text or Html"),
    ("ses", {f"{SIMPLE}.Subject.Data": "a\nb"}, f"{SIMPLE}.Subject.Data", "line break"),
    ("ses", {f"{SIMPLE}.Headers": [{"Name": "A", "Value": "b\nc"}]}, f"{SIMPLE}.Headers.0.Value", "line break"),
    ("ses", {f"{SIMPLE}.Headers": [{"Name": "A", "Value": "b"}] * 16}, f"{SIMPLE}.Headers", "limit is 15"),
    ("ses", ses_file("%%%"), f"{SIMPLE}.Attachments.0.RawContent", "base64"),
    ("ses", {"EndpointId": "abc.def"}, "EndpointId", "not supported"),
    ("postmark", {"From": ABSENT}, "From", "Missing"),
    ("postmark", {"To": ""}, "To", "at least one"),
    ("postmark", {"To": ["ada@example.com"]}, "To", "one string"),
    ("postmark", {"To": "ada"}, "To", "Not an email address"),
    ("postmark", {"Bcc": ", ".join(people(50))}, "To", "51 recipients"),
    ("postmark", {"Cc": INJECTION}, "Cc", "line break"),
    ("postmark", {"Subject": "a\rb"}, "Subject", "line break"),
    ("postmark", {"Headers": [{"Name": "A\nB", "Value": "c"}]}, "Headers.0.Name", "line break"),
    ("postmark", {"TextBody": ABSENT}, "TextBody", "Give"),
    ("postmark", {"TextBody": "é" * (3 * MIB)}, "TextBody", "5 MB"),
    ("postmark", {"TrackOpens": "yes"}, "TrackOpens", "true or false"),
    ("postmark", {"TemplateId": 1, "TemplateModel": {}}, "TextBody", "template"),
    ("postmark", {"TemplateId": 1, "Subject": None, "TextBody": None}, "TemplateModel", "Required"),
    ("postmark", {"Metadata": {"k" * 21: "v"}}, f"Metadata.{'k' * 21}", "20"),
    ("postmark", {"Metadata": {"k": "v" * 81}}, "Metadata.k", "80"),
    ("postmark", {"Metadata": {"k": "v", "K": "v"}}, "Metadata", "case"),
    ("postmark", postmark_file("abc"), "Attachments.0.Content", "base64"),
    ("postmark", postmark_file("AAAA" * (4 * MIB)), "Attachments", "10 MB"),
    ("resend", {"to": ABSENT}, "to", "Missing"),
    ("resend", {"to": []}, "to", "at least one"),
    ("resend", {"to": people(51)}, "to", "limit is 50"),
    ("resend", {"bcc": people(50)}, "to", "51 recipients"),
    ("resend", {"to": 17}, "to", "address"),
    ("resend", {"from": ABSENT}, "from", "Required"),
    ("resend", {"from": INJECTION}, "from", "line break"),
    ("resend", {"subject": ABSENT}, "subject", "Required"),
    ("resend", {"text": ABSENT}, "text", "Give"),
    ("resend", {"text": 17}, "text", "string"),
    ("resend", {"replyTo": "a@example.com"}, "replyTo", "Did you mean reply_to?"),
    ("resend", {"headers": {"A": "b\nc"}}, "headers.A", "line break"),
    ("resend", {"template": {"id": "a"}}, "text", "template"),
    ("resend", {"tags": [{"name": "a b", "value": "c"}]}, "tags.0.name", "letters"),
    ("resend", resend_file("é"), "attachments.0.content", "base64"),
    ("resend", resend_file([1, 256]), "attachments.0.content", "0 to 255"),
    ("resend", resend_file(None), "attachments.0.content", "content or path"),
    ("twilio", {"To": ABSENT}, "To", "Missing"),
    ("twilio", {"To": "ada"}, "To", "phone number"),
    ("twilio", {"To": ["+12025550123", "+12025550124"]}, "To", "string"),
    ("twilio", {"From": ABSENT}, "From", "MessagingServiceSid"),
    ("twilio", {"Body": ""}, "Body", "Give"),
    ("twilio", {"Body": "x" * 1601}, "Body", "1600"),
    ("twilio", {"MediaUrl": ["https://example.com/a"] * 11}, "MediaUrl", "limit is 10"),
    ("twilio", {"ValidityPeriod": "soon"}, "ValidityPeriod", "integer"),
    ("twilio", {"ValidityPeriod": 36_001}, "ValidityPeriod", "36000"),
    ("twilio", {"ContentVariables": "{"}, "ContentVariables", "JSON object"),
    ("twilio", {"SendAt": "2027-02-01T09:00:00 01:00"}, "SendAt", "%2B"),
    ("telnyx", {"to": ["+12025550123"]}, "to", "string"),
    ("telnyx", {"from": ABSENT}, "from", "messaging_profile_id"),
    ("telnyx", {"text": ""}, "text", "media_urls"),
    ("telnyx", {"text": "x" * 1531}, "text", "1530"),
    ("telnyx", {"media_urls": ["a.png"]}, "media_urls.0", "URL"),
    ("telnyx", {"auto_detect": 1}, "auto_detect", "true or false"),
    ("aws", {"DestinationPhoneNumber": " 12025550123"}, "DestinationPhoneNumber", "E.164"),
    ("aws", {"MessageBody": ABSENT}, "MessageBody", "Missing"),
    ("aws", {"MessageBody": " \n"}, "MessageBody", "blank"),
    ("aws", {"MessageBody": "x" * 1601}, "MessageBody", "1600"),
    ("aws", {"TimeToLive": "60"}, "TimeToLive", "integer"),
    ("aws", {"TimeToLive": True}, "TimeToLive", "integer"),
    ("aws", {"MaxPrice": Decimal("0.05")}, "MaxPrice", "string"),
    ("aws", {"Context": dict.fromkeys("abcdef", "v")}, "Context", "limit is 5"),
]

TEMPLATE_ONLY = {"Subject": ABSENT, "TextBody": ABSENT, "TemplateId": 7}
UNUSUAL = [
    ("postmark", {"To": ", ".join(f'"Doe, \\"J\\" (x@y)" <{address}>' for address in people(50))}),
    ("postmark", {"To": "ada@example.com (Ada, Countess),", "Cc": ""}),
    ("postmark", {"To": ABSENT, "Bcc": "ada@example.com", "Subject": ABSENT}),
    ("postmark", {"To": "Zoë <zoë@exämple.com>, 用户@例子.广告, o'hara+x@example.com"}),
    ("postmark", {"Metadata": {"order": 17}}),
    ("postmark", TEMPLATE_ONLY | {"TemplateModel": {"id": 10**30 + 1, "sum": Decimal("0.10000000000000000001")}}),
    ("postmark", postmark_file(WRAPPED)),
    ("resend", {"from": "Shop, Inc. <shop@example.com>", "to": '"a b"@example.com', "cc": []}),
    ("resend", {"to": people(50), "scheduled_at": "in 1 hour"}),
    ("resend", resend_file(list(FILE))),
    ("resend", resend_file({"type": "Buffer", "data": list(FILE)})),
    ("resend", resend_file(WRAPPED)),
    ("telnyx", {"to": "12345", "from": "Shop", "send_at": None}),
    ("telnyx", {"from": ABSENT, "messaging_profile_id": "a", "text": ABSENT, "media_urls": ["https://example.com/a"]}),
    ("aws", {"DestinationPhoneNumber": "12025550123", "MessageBody": "two\nlines"}),
]


@pytest.mark.parametrize(("name", "changes", "field", "cause"), BAD, ids=[f"{case[0]}-{case[2]}" for case in BAD])
def test_a_bad_request_is_refused_by_field_and_cause(name, changes, field, cause):
    assert cause in complaints(name, changed(name, changes))[field]


@pytest.mark.parametrize(("name", "changes"), UNUSUAL)
def test_an_unusual_request_is_forwarded_as_it_came(name, changes):
    document = changed(name, changes)
    assert load_json(build(name, document).body) == stamped(name, document)


@pytest.mark.parametrize(("name", "attach"), [("ses", ses_file), ("postmark", postmark_file), ("resend", resend_file)])
def test_a_ten_mebibyte_attachment_is_forwarded_without_a_second_encoding(name, attach):
    content = b64encode(FILE * (10 * MIB // len(FILE)))
    assert b'"' + content + b'"' in build(name, changed(name, attach(content.decode()))).body


def test_ses_gets_wrapped_base64_unwrapped():
    sent = load_json(build("ses", changed("ses", ses_file(WRAPPED))).body)
    assert sent["Content"]["Simple"]["Attachments"][0]["RawContent"] == FILE_BASE64
