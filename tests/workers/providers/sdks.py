"""One send through each provider's official SDK, given wire-format fields. Each returns the id that it read."""

import re
from base64 import b64decode
from contextlib import closing
from datetime import datetime
from unittest.mock import patch

import boto3
import resend
import telnyx
import twilio.rest
from botocore.config import Config
from postmark.sync import SyncServerClient

from tests.fakes.samples import CREDENTIALS

AWS_SERVICES = {"ses": "sesv2", "aws": "pinpoint-sms-voice-v2"}


def aws_client(name, url, session_token=None):
    keys = CREDENTIALS[name]
    client = boto3.client(
        AWS_SERVICES[name],
        endpoint_url=url,
        region_name=keys["region"],
        aws_access_key_id=keys["access_key_id"],
        aws_secret_access_key=keys["secret_access_key"],
        aws_session_token=session_token,
        config=Config(retries={"total_max_attempts": 1}),
    )
    return closing(client)


def with_blobs(value, name=None):
    """botocore takes bytes where the wire has base64."""
    if name == "Raw":
        return {"Data": b64decode(value["Data"])}
    if name == "RawContent":
        return b64decode(value)
    if isinstance(value, list):
        return [with_blobs(item) for item in value]
    return {key: with_blobs(member, key) for key, member in value.items()} if isinstance(value, dict) else value


def _keywords(document):
    words = {re.sub("(?<=.)([A-Z])", r"_\1", name).lower(): value for name, value in document.items()}
    return {"from_" if name == "from" else name: value for name, value in words.items()}


def _ses(url, document):
    with aws_client("ses", url) as client:
        return client.send_email(**with_blobs(document)).get("MessageId")


def _aws(url, document):
    with aws_client("aws", url) as client:
        return client.send_text_message(**document).get("MessageId")


def _postmark(url, document):
    with SyncServerClient(CREDENTIALS["postmark"]["server_token"], base_url=url, retries=0) as client:
        send = client.outbound.send_with_template if "TemplateModel" in document else client.outbound.send
        return send(document).message_id


def _resend(url, document):
    with patch.multiple(resend, api_url=url, api_key=CREDENTIALS["resend"]["api_key"]):
        return resend.Emails.send(document)["id"]


def _twilio(url, document):
    # An edge or a region from the environment would rewrite the host.
    client = twilio.rest.Client(*CREDENTIALS["twilio"].values(), environment={"NO_EDGE_OR_REGION": "1"})
    client.api.base_url = url
    keywords = _keywords(document)
    if "send_at" in keywords:
        keywords["send_at"] = datetime.fromisoformat(keywords["send_at"])
    with client.http_client.session:
        return client.messages.create(**keywords).sid


def _telnyx(url, document):
    with telnyx.Telnyx(api_key=CREDENTIALS["telnyx"]["api_key"], base_url=f"{url}/v2", max_retries=0) as client:
        return client.messages.send(**_keywords(document)).data.id


SEND = {"ses": _ses, "postmark": _postmark, "resend": _resend, "twilio": _twilio, "telnyx": _telnyx, "aws": _aws}
