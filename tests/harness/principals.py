"""A member's or a service's view of the agent API, on any gateway."""

import json
import uuid
from dataclasses import dataclass
from typing import Any

from ledger.access.audit import Actor
from ledger.access.identities import create_identity
from ledger.access.organizations import find_organization
from ledger.retry.routes import SCOPES


@dataclass
class User:
    gateway: Any
    actor: Actor
    # A member's email address, or a service's name.
    name: str
    id: str
    key_id: str
    token: str

    def request(self, method, path, body=None, *, key=None, headers=None, **options):
        sent = {"X-Api-Key": self.token} | ({} if key is None else {"Idempotency-Key": key})
        if isinstance(body, dict | list):
            body, sent = json.dumps(body).encode(), sent | {"Content-Type": "application/json"}
        return self.gateway.request(method, f"/api/v1{path}", sent | (headers or {}), body, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def create(self, path, **fields):
        """The new resource."""
        answer = self.post(path, fields)
        assert answer.status == 201, answer.body
        return answer.json

    def new_agent(self, **fields):
        return self.create("/agents/", **fields)["id"]

    def message(self, agent_id, text="Hello", *, sender=None, channel="web", **options):
        body = {"channel": channel, "sender": sender or self.name, "body": text}
        return self.post(f"/agents/{agent_id}/messages/", body, **options)


def new_member(gateway, kind="personal", org="default"):
    return _new_user(gateway, org, f"{uuid.uuid4().hex[:12]}@example.com", kind)


def new_service(gateway, agent_ids=(), scopes=SCOPES, org="default"):
    return _new_user(gateway, org, f"service-{uuid.uuid4().hex[:12]}", "service", scopes, agent_ids)


def _new_user(gateway, org, name, *rights):
    actor = Actor(find_organization(gateway.store, org, create=True), "test")
    return User(gateway, actor, name, *create_identity(gateway.store, actor, name, *rights))
