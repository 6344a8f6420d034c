"""What is timed."""

import base64
import json
import random
from dataclasses import dataclass

from bench.load import NUMBER, raw_request
from tests.fakes.samples import ROUTES, payload

# Reads as a success to every provider that the scenarios use.
ACCEPTED = b'{"id": "4ef9a417-02e9-4d39-ad75-9611e0fcc33c", "MessageId": "0100018f-2b1c", "sid": "SM%s"}' % (b"0" * 32)
MEGABYTE = random.Random(0).randbytes(750_000)


@dataclass(frozen=True)
class Scenario:
    name: str
    path: str
    body: bytes
    connections: int = 32
    provider_ms: int = 0
    reply: bytes = ACCEPTED
    # Repeat this many keys, all used before the clock starts. With none, every request has a new key.
    replayed_keys: int = 0

    def requests(self, app, run):
        headers = {"Authorization": f"Bearer {app.secret}", "Content-Type": "application/json"}
        return [raw_request("POST", self.path, headers | {"Idempotency-Key": f"{run}-{NUMBER}"}, self.body)]


def send(name, provider="resend", extra=None, **options):
    return Scenario(name, ROUTES[provider], json.dumps(payload(provider) | (extra or {})).encode(), **options)


ATTACHMENT = {"attachments": [{"filename": "a.pdf", "content": base64.b64encode(MEGABYTE).decode()}]}

SCENARIOS = [
    send("send, 100 ms provider", connections=256, provider_ms=100),
    send("send"),
    send("send, one client", connections=1),
    send("send, SES", "ses"),
    send("send, Twilio", "twilio"),
    send("send, 1 MB", extra=ATTACHMENT, connections=8),
    send("replay", replayed_keys=200),
    send("replay, one client", replayed_keys=200, connections=1),
    send("replay, 1 MB", extra=ATTACHMENT, replayed_keys=16, connections=8),
]
