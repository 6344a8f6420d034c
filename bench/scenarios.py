"""What is timed."""

import base64
import json
import random
from dataclasses import dataclass

from bench.load import NUMBER, raw_request
from bench.pile import leave_unknown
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
    # Postmark sends left unknown beforehand, all of them due for a search.
    unknown: int = 0
    provider_calls: int = 1

    def prepare(self, gateway, provider):
        app = gateway.new_app(provider.url)
        app.set_provider("stripe", provider.url, credentials={"api_key": "sk_test_bench"})
        app.set_upstream("api", provider.url, headers={"Authorization": "Bearer bench-upstream-token"})
        if self.unknown:
            leave_unknown(gateway, app, self.unknown)
        return app.with_key(allow=["relay:stripe", "relay:aws:sqs:SendMessage", "guard:api"])

    def requests(self, app, run, seconds):
        headers = {"Authorization": f"Bearer {app.secret}", "Content-Type": "application/json"}
        return [raw_request("POST", self.path, headers | {"Idempotency-Key": f"{run}-{NUMBER}"}, self.body)]

    def effects(self, gateway, app):
        return app.with_key().used

    @property
    def has_effects(self):
        return not self.replayed_keys


class Disclosure(Scenario):
    """`body` is the secret."""

    def prepare(self, gateway, provider):
        app = gateway.new_app()
        app.set_secret("bench", self.body.decode())
        return app.with_key(kind="hmac-sha256", allow=["secret:bench"])

    def requests(self, app, run, seconds):
        # Signed beforehand, since wrk cannot sign. Running out would show as errors.
        return [raw_request("POST", *app.disclosure("bench")) for _ in range(5000 * seconds)]


def send(name, provider="resend", extra=None, **options):
    return Scenario(name, ROUTES[provider], json.dumps(payload(provider) | (extra or {})).encode(), **options)


SMALL, LARGE = (
    json.dumps(payload("resend")).encode(),
    json.dumps({"file": base64.b64encode(MEGABYTE).decode()}).encode(),
)
QUEUED = json.dumps(
    {"QueueUrl": "https://sqs.us-east-1.amazonaws.com/123456789012/orders", "MessageBody": "Hello"}
).encode()
ATTACHMENT = {"attachments": [{"filename": "a.pdf", "content": base64.b64encode(MEGABYTE).decode()}]}

GATEWAY_SCENARIOS = [
    send("send, 100 ms provider", connections=256, provider_ms=100),
    send("send"),
    send("send, one client", connections=1),
    send("send, SES", "ses"),
    send("send, Twilio", "twilio"),
    send("send, 1 MB", extra=ATTACHMENT, connections=8),
    send("replay", replayed_keys=200),
    send("replay, one client", replayed_keys=200, connections=1),
    send("replay, 1 MB", extra=ATTACHMENT, replayed_keys=16, connections=8),
    Scenario("relay", "/relay/stripe/v2/core/accounts", SMALL),
    Scenario("relay, AWS", "/relay/aws/sqs/SendMessage", QUEUED),
    Scenario("relay, 1 MB each way", "/relay/stripe/v2/core/accounts", LARGE, connections=8, reply=LARGE),
    Scenario("guard", "/guard/api/things", SMALL),
    Scenario("guard, 1 MB each way", "/guard/api/things", LARGE, connections=8, reply=LARGE),
    Disclosure("disclosure", "", b"postgres://orders:password@db.example.com/orders", provider_calls=0),
    Disclosure("disclosure, 1 MB", "", LARGE, connections=8, provider_calls=0),
    send("send, 10,000 unknown", unknown=10_000),
]
