"""We put on the wire what each official SDK does, and the SDKs can read our imitations."""

import json
import re
from urllib.parse import parse_qs

import pytest

from tests.fakes.provider import answer
from tests.fakes.samples import CREDENTIALS, PROVIDERS
from tests.workers.providers import sdks
from tests.workers.providers.support import FULL, NOW_MS, RICH, raw_email, send, stamped
from workers.providers import SEND_PROVIDERS

RAW = raw_email(
    b"From: Shop <shop@example.com>\r\nTo: ada@example.com\r\n\r\nHi", FromEmailAddress=CREDENTIALS["ses"]["sender"]
)


def essentials(received):
    headers = received.headers
    return {
        "request line": (received.method, received.path),
        "content type": headers["content-type"],
        "target": headers.get("x-amz-target"),
        # A SigV4 signature covers the body's spacing and the time, so only its key and scope are compared.
        "login": re.sub(r"/\d{8}/|, SignedHeaders=.*", "/", headers.get("authorization", "")),
        "token": headers.get("x-postmark-server-token"),
        "body": parse_qs(received.body.decode()) if received.provider == "twilio" else json.loads(received.body),
    }


@pytest.mark.parametrize(("name", "document"), [*RICH, pytest.param("ses", RAW, id="ses-raw")])
def test_our_request_equals_the_sdks(name, document, fake):
    message_id = sdks.SEND[name](fake.url, stamped(name, document))
    send(name, document, fake.url)
    theirs, ours = fake.requests
    assert message_id == theirs.message_id
    assert essentials(ours) == essentials(theirs)


@pytest.mark.parametrize("name", PROVIDERS)
@pytest.mark.parametrize("settled_by_hand", [False, True])
def test_the_sdk_reads_an_imitation(name, settled_by_hand, fake):
    provider = SEND_PROVIDERS[name]
    message_id = None if settled_by_hand else provider.invent_message_id("operation")
    reply = provider.imitate({} if settled_by_hand else FULL[name], message_id, NOW_MS)
    fake.script(answer(reply.status, reply.body, reply.headers))
    assert (sdks.SEND[name](fake.url, FULL[name]) or None) == message_id
