"""An application's view of a gateway, whether that runs in this process or in its own."""

import hashlib
import hmac
import json
import uuid
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from threading import Barrier
from typing import Any

from urllib3 import HTTPHeaderDict

from ledger.access.applications import create_application
from ledger.access.audit import Actor
from ledger.access.keys import add_key
from ledger.access.organizations import find_organization
from ledger.access.vault import put_entry
from tests.fakes.samples import CREDENTIALS, ROUTES, payload
from tests.harness.servers import eventually

ASYNC = {"Prefer": "respond-async"}


@dataclass
class Answer:
    status: int
    headers: HTTPHeaderDict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def id(self):
        return self.headers["Operation-Id"]

    @property
    def replayed(self):
        return {"true": True, "false": False}[self.headers["Idempotency-Replayed"]]

    @property
    def error(self):
        assert self.headers["Content-Type"] == "application/json"
        return self.status, self.json["code"], self.json["retry"]


@dataclass
class App:
    """One key of an application."""

    gateway: Any
    name: str
    actor: Actor
    key_id: str = ""
    secret: str = ""

    def with_key(self, environment="production", kind="bearer", allow=(), public_key=None):
        return replace(self, **add_key(self.gateway.store, self.actor, self.name, environment, kind, allow, public_key))

    def set_provider(self, provider, base_url, environment="production", credentials=None):
        account = {"credentials": credentials or CREDENTIALS[provider], "base_url": base_url}
        put_entry(self.gateway.store, self.actor, self.name, environment, "provider", provider, account)

    def set_upstream(self, name, base_url, environment="production", headers=None, pass_headers=()):
        account = {"credentials": {"headers": headers or {}, "pass_headers": pass_headers}, "base_url": base_url}
        put_entry(self.gateway.store, self.actor, self.name, environment, "upstream", name, account)

    def set_secret(self, name, value, environment="production", shelf="secret"):
        put_entry(self.gateway.store, self.actor, self.name, environment, shelf, name, value)

    def disclosure(self, name, request_id=None, path="/secrets/get"):
        """The path, headers and body of a request signed with this HMAC key."""
        body, timestamp = json.dumps({"name": name}).encode(), str(self.gateway.store.now() // 1000)
        request_id = uuid.uuid4().hex if request_id is None else request_id
        lines = ("onceward-v1", "POST", path, timestamp, self.key_id, "", request_id, hashlib.sha256(body).hexdigest())
        signature = b64encode(hmac.digest(self.secret.encode(), "\n".join(lines).encode(), "sha256")).decode()
        headers = {"X-GM-Key-ID": self.key_id, "X-GM-Timestamp": timestamp, "X-GM-Signature": signature}
        return path, headers | {"X-GM-Credential-Request-ID": request_id}, body

    def disclose(self, name, request_id=None, path="/secrets/get", **options):
        return self.gateway.request("POST", *self.disclosure(name, request_id, path), **options)

    def request(self, method, path, body=None, *, key=None, headers=None, **options):
        sent = {"Authorization": f"Bearer {self.secret}"} | ({} if key is None else {"Idempotency-Key": key})
        if isinstance(body, dict | list):
            body, sent = json.dumps(body).encode(), sent | {"Content-Type": "application/json"}
        return self.gateway.request(method, path, sent | (headers or {}), body, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def send(self, provider="resend", key="k", text="Hello", *, body=None, **options):
        return self.request(
            "POST", ROUTES[provider], payload(provider, text) if body is None else body, key=key, **options
        )

    def operation(self, operation_id):
        return self.get(f"/operations/{operation_id}").json

    def state(self, operation_id):
        return self.operation(operation_id)["state"]

    def await_state(self, operation_id, state):
        eventually(lambda: self.state(operation_id) == state)

    def history(self, operation_id):
        return [line["event"] for line in self.operation(operation_id)["history"]]

    @property
    def used(self):
        return self.get("/usage").json["used"]


class Gateway:
    """Subclasses have `store` and `request`."""

    def new_app(self, provider_url=None, *, org="default", **options):
        """A production bearer key of a new application, with every send provider at `provider_url`."""
        actor = Actor(find_organization(self.store, org, create=True), "test")
        app = App(self, f"app-{uuid.uuid4().hex[:12]}", actor)
        create_application(self.store, actor, app.name, **options)
        for provider in ROUTES if provider_url else ():
            app.set_provider(provider, provider_url)
        return app.with_key()


def at_once(count, action):
    """The results of `action(0)` to `action(count - 1)`, all started together."""
    barrier = Barrier(count)

    def run(number):
        barrier.wait()
        return action(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))
