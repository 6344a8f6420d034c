"""The event that each provider posts about a request that the fake accepted, signed as that provider signs."""

import json
import time
from base64 import b64encode
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urldefrag, urlencode, urlsplit
from uuid import uuid4

from nacl.signing import SigningKey
from standardwebhooks import Webhook
from twilio.request_validator import RequestValidator

from tests.fakes import sns
from tests.fakes.samples import CREDENTIALS

_TELNYX_KEY = SigningKey(bytes(range(32)))
_AWS = {"sns_topic_arn": sns.TOPIC, "configuration_set": "events"}
_CALLBACK_FIELDS = {
    "ses": _AWS,
    "postmark": {"webhook_password": "dummy-webhook-password"},
    "resend": {"webhook_secret": "whsec_" + b64encode(b"dummy-resend-webhook-secret").decode()},
    "twilio": {},
    "telnyx": {"public_key": b64encode(bytes(_TELNYX_KEY.verify_key)).decode(), "replace_profile_webhook": True},
    "aws": _AWS,
}
# Credentials with which every provider's events are taken.
CALLBACK_CREDENTIALS = {name: CREDENTIALS[name] | fields for name, fields in _CALLBACK_FIELDS.items()}

DELIVERED = {
    "ses": "Delivery",
    "postmark": "Delivery",
    "resend": "email.delivered",
    "twilio": "delivered",
    "telnyx": "delivered",
    "aws": "TEXT_DELIVERED",
}


@dataclass(frozen=True)
class Event:
    url: str
    headers: dict[str, str]
    body: bytes

    def post(self, gateway):
        url = urlsplit(self.url)
        return gateway.request("POST", url.path + (url.query and f"?{url.query}"), self.headers, self.body)


def event_for(received, registered_url, status=None):
    """`status` is the provider's own word. The event goes to the message's own callback URL, if it has one."""
    name = received.provider
    sent = dict(parse_qsl(received.body.decode())) if name == "twilio" else json.loads(received.body)
    url = sent.get("StatusCallback") or sent.get("webhook_url") or registered_url
    return signed(name, urldefrag(url).url, _document(name, sent, received.message_id, status or DELIVERED[name]))


def signed(name, url, document, age_seconds=0):
    """Any document as an event of this provider's."""
    body, credentials = json.dumps(document).encode(), CALLBACK_CREDENTIALS[name]
    headers, seconds = {"Content-Type": "application/json"}, int(time.time()) - age_seconds
    match name:
        case "ses" | "aws":
            return enveloped(url, sns.envelope(body.decode()))
        case "postmark":
            login = b64encode(f"onceward:{credentials['webhook_password']}".encode()).decode()
            headers["Authorization"] = f"Basic {login}"
        case "resend":
            event_id = f"msg_{uuid4().hex}"
            signature = Webhook(credentials["webhook_secret"]).sign(
                event_id, datetime.fromtimestamp(seconds, UTC), body
            )
            headers |= {"svix-id": event_id, "svix-timestamp": str(seconds), "svix-signature": signature}
        case "twilio":
            signature = RequestValidator(credentials["auth_token"]).compute_signature(url, document)
            body = urlencode(document).encode()
            headers = {"Content-Type": "application/x-www-form-urlencoded", "X-Twilio-Signature": signature}
        case "telnyx":
            signature = b64encode(_TELNYX_KEY.sign(f"{seconds}|".encode() + body).signature).decode()
            headers |= {"telnyx-timestamp": str(seconds), "telnyx-signature-ed25519": signature}
    return Event(url, headers, body)


def enveloped(url, envelope):
    headers = {"Content-Type": "text/plain; charset=UTF-8", "x-amz-sns-message-type": envelope["Type"]}
    return Event(url, headers, json.dumps(envelope).encode())


def _document(name, sent, message_id, status):
    match name:
        case "ses":
            tags = {tag["Name"]: [tag["Value"]] for tag in sent.get("EmailTags") or ()}
            return {"eventType": status, "mail": {"messageId": message_id, "tags": tags}}
        case "postmark":
            return {"RecordType": status, "MessageID": message_id, "Metadata": sent.get("Metadata") or {}}
        case "resend":
            tags = {tag["name"]: tag["value"] for tag in sent.get("tags") or ()}
            return {"type": status, "data": {"email_id": message_id, "to": sent["to"], "tags": tags}}
        case "twilio":
            return {"MessageSid": message_id, "MessageStatus": status, "To": sent["To"], "ApiVersion": "2010-04-01"}
        case "telnyx":
            message = {
                "id": message_id,
                "direction": "outbound",
                "to": [{"phone_number": sent["to"], "status": status}],
                "webhook_url": sent.get("webhook_url"),
            }
            event_type = "message.sent" if status == "sent" else "message.finalized"
            return {"data": {"id": str(uuid4()), "event_type": event_type, "record_type": "event", "payload": message}}
        case "aws":
            return {"eventType": status, "messageId": message_id, "context": sent.get("Context") or {}}
