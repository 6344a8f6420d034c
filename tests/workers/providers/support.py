"""Steps that the provider tests share, and requests that use every field."""

from base64 import b64encode
from functools import reduce

import pytest
import urllib3
from marshmallow import ValidationError

from schemas.accounts import Account
from schemas.errors import invalid_fields
from schemas.messages import Reply
from tests.fakes.samples import CREDENTIALS, payload
from workers.providers import SEND_PROVIDERS

OPERATION_ID = "0b9c7d1e-5a43-4f0e-9d53-2f6f1c1b7a10"
STAMP = "onceward_id"
NOW_MS = 1_800_000_000_123
FILE = bytes(range(256))
FILE_BASE64 = b64encode(FILE).decode()
ABSENT = object()


def account(name, base_url=None, callback_url=None, **credentials):
    return Account(
        SEND_PROVIDERS[name].credentials_schema.load(CREDENTIALS[name] | credentials), base_url, callback_url
    )


def build(name, document, base_url=None, **credentials):
    provider, operator = SEND_PROVIDERS[name], account(name, base_url, **credentials)
    normalized = provider.normalize(document)
    provider.validate(normalized, operator)
    return provider.build(normalized, operator, OPERATION_ID)


def send(name, document, base_url, **credentials):
    return ask(build(name, document, base_url, **credentials))


def ask(request):
    with urllib3.PoolManager(retries=False, timeout=10) as pool:
        response = pool.request(request.method, request.url, headers=request.headers, body=request.body)
    return Reply(response.status, {key.lower(): value for key, value in response.headers.items()}, response.data)


def stamped(name, document):
    """The document with the operation id in its tags or metadata, where the provider has either."""
    match name:
        case "ses":
            return document | {"EmailTags": [*document.get("EmailTags", ()), {"Name": STAMP, "Value": OPERATION_ID}]}
        case "resend":
            return document | {"tags": [*document.get("tags", ()), {"name": STAMP, "value": OPERATION_ID}]}
        case "postmark" | "aws":
            field = "Metadata" if name == "postmark" else "Context"
            return document | {field: document.get(field, {}) | {STAMP: OPERATION_ID}}
    return document


def complaints(name, document, **credentials):
    """The causes that a caller would be given, by field."""
    with pytest.raises(ValidationError) as raised:
        build(name, document, **credentials)
    return {field: " ".join(causes) for field, causes in invalid_fields(raised.value).details["fields"].items()}


def changed(name, changes):
    """The sample request, with the values at these dotted paths replaced or removed."""
    document = payload(name)
    for path, value in changes.items():
        *parents, last = path.split(".")
        parent = reduce(dict.__getitem__, parents, document)
        if value is ABSENT:
            del parent[last]
        else:
            parent[last] = value
    return document


def raw_email(message, **fields):
    return {"Content": {"Raw": {"Data": b64encode(message).decode()}}, **fields}


def people(count):
    return [f"person{number}@example.com" for number in range(count)]


_SES_PARTS = {
    "Headers": [{"Name": "X-Order", "Value": "17"}],
    "Attachments": [
        {
            "RawContent": FILE_BASE64,
            "FileName": "reçu.pdf",
            "ContentDisposition": "ATTACHMENT",
            "ContentDescription": "Receipt",
            "ContentId": "receipt",
            "ContentTransferEncoding": "BASE64",
            "ContentType": "application/pdf",
        }
    ],
}
_POSTMARK_PARTS = {
    "From": "Shop <shop@example.com>",
    "To": '"Lovelace, Ada" <ada@example.com>, bob@example.com',
    "Cc": "cy@example.com",
    "Bcc": "di@example.com",
    "ReplyTo": "help@example.com",
    "Tag": "receipt",
    "Headers": [{"Name": "X-Order", "Value": "17"}],
    "TrackOpens": True,
    "TrackLinks": "HtmlOnly",
    "Attachments": [{"Name": "a.png", "Content": FILE_BASE64, "ContentType": "image/png", "ContentID": "cid:a"}],
    "Metadata": {"order": "17"},
    "MessageStream": "outbound",
}

FULL = {
    "ses": {
        "FromEmailAddress": CREDENTIALS["ses"]["sender"],
        "Destination": {
            "ToAddresses": ["Ada <ada@example.com>"],
            "CcAddresses": ["bob@example.com"],
            "BccAddresses": ["cy@example.com"],
        },
        "ReplyToAddresses": ["help@example.com"],
        "FeedbackForwardingEmailAddress": "bounces@example.com",
        "Content": {
            "Simple": {
                "Subject": {"Data": "Reçu ✓", "Charset": "UTF-8"},
                "Body": {"Text": {"Data": "Thanks\n"}, "Html": {"Data": "<p>Thanks</p>"}},
                **_SES_PARTS,
            }
        },
        "EmailTags": [{"Name": "order", "Value": "17"}],
        "ConfigurationSetName": "events",
        "TenantName": "shop",
        "ListManagementOptions": {"ContactListName": "customers", "TopicName": "receipts"},
        "ConfigurationOverrides": {"Tracking": {"OpenTrackingEnabled": "DISABLED", "ClickTrackingEnabled": "ENABLED"}},
    },
    "postmark": _POSTMARK_PARTS | {"Subject": "Reçu ✓", "TextBody": "Thanks\n", "HtmlBody": "<p>Thanks</p>"},
    "resend": {
        "from": "Shop <shop@example.com>",
        "to": ["ada@example.com", "bob@example.com"],
        "cc": "cy@example.com",
        "bcc": ["di@example.com"],
        "reply_to": "help@example.com",
        "subject": "Reçu ✓",
        "text": "Thanks\n",
        "html": "<p>Thanks</p>",
        "headers": {"X-Order": "17"},
        "attachments": [
            {"filename": "a.png", "content": FILE_BASE64, "content_type": "image/png", "content_id": "a"},
            {"filename": "b.pdf", "path": "https://example.com/b.pdf"},
        ],
        "tags": [{"name": "order", "value": "17"}],
        "scheduled_at": "2027-02-01T09:00:00Z",
        "topic_id": "b6d24b8e-af0b-4c3c-be0c-359bbd97381e",
    },
    "twilio": {
        "To": "+12025550123",
        "From": "+12025550100",
        "FallbackFrom": "+12025550101",
        "MessagingServiceSid": "MG" + "1" * 32,
        "Body": "50% off & more = ✓+\n",
        "MediaUrl": ["https://example.com/b.png", "https://example.com/a.png?size=1&x=2"],
        "ContentSid": "HX" + "2" * 32,
        "ContentVariables": '{"1":"Ada"}',
        "StatusCallback": "https://example.com/status#rc=5",
        "ApplicationSid": "AP" + "3" * 32,
        "MaxPrice": 1,
        "ProvideFeedback": True,
        "Attempt": 1,
        "ValidityPeriod": 60,
        "ForceDelivery": False,
        "ContentRetention": "discard",
        "AddressRetention": "obfuscate",
        "SmartEncoded": True,
        "PersistentAction": ["geo:51.5,-0.1"],
        "TrafficType": "free",
        "ShortenUrls": False,
        "ScheduleType": "fixed",
        "SendAt": "2027-02-01T09:00:00Z",
        "SendAsMms": True,
        "MessageIntent": "otp",
        "RiskCheck": "disable",
    },
    "telnyx": {
        "to": "+12025550123",
        "from": "+12025550100",
        "messaging_profile_id": "40017f7a-6409-4c1b-9f3e-0d2f8c1a7b55",
        "text": "Shipped ✓",
        "media_urls": ["https://example.com/a.png"],
        "subject": "Parcel",
        "type": "MMS",
        "encoding": "auto",
        "send_at": "2027-02-01T09:00:00+00:00",
        "auto_detect": True,
        "webhook_url": "https://example.com/status",
        "webhook_failover_url": "https://example.org/status",
        "use_profile_webhooks": False,
    },
    "aws": {
        "DestinationPhoneNumber": "+12025550123",
        "OriginationIdentity": "Shop",
        "MessageBody": "Shipped ✓",
        "MessageType": "TRANSACTIONAL",
        "Keyword": "SHOP",
        "ConfigurationSetName": "events",
        "MaxPrice": "0.05",
        "TimeToLive": 60,
        "Context": {"order": "17"},
        "DestinationCountryParameters": {"IN_ENTITY_ID": "1"},
        "DryRun": False,
        "ProtectConfigurationId": "protect-1",
        "MessageFeedbackEnabled": True,
    },
}

TEMPLATED = {
    "ses": FULL["ses"]
    | {"Content": {"Template": {"TemplateName": "receipt", "TemplateData": '{"name": "Ada"}', **_SES_PARTS}}},
    "postmark": _POSTMARK_PARTS | {"TemplateAlias": "receipt", "TemplateModel": {"total": 10**30}, "InlineCss": True},
    "resend": {"to": "ada@example.com", "template": {"id": "receipt", "variables": {"name": "Ada", "total": 17}}},
}

RICH = [pytest.param(name, document, id=name) for name, document in FULL.items()]
RICH += [pytest.param(name, document, id=f"{name}-template") for name, document in TEMPLATED.items()]
