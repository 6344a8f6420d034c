"""Turns a row of the policy table and one ledger function into a route."""

import time
from collections.abc import Callable
from typing import Any
from wsgiref.types import WSGIEnvironment

from flask import Response, request
from flask_smorest import Blueprint
from marshmallow import Schema

from blueprints.exchange import current_store, read_body, read_json_object, read_query, respond
from blueprints.gateway.headers import read_key
from blueprints.reference import View, header, json_body, json_content, query, route
from ledger.access.callers import AUTHORITY_FRESH_SECONDS
from ledger.access.principals import Principal, principal_with_token
from ledger.agents.authority import Asked
from ledger.agents.pages import Page
from ledger.agents.requests import Handler, PrincipalWrite, ReplayCheck, authorize
from ledger.retry.routes import ROUTES
from ledger.retry.work import Done
from ledger.retry.writes import Written, perform_write
from ledger.store.clock import iso
from ledger.store.reading import Reader
from ledger.store.store import Store
from schemas.agents import PageSchema
from schemas.errors import ApiError, invalid_field
from schemas.gateway import ErrorSchema
from schemas.messages import json_reply

PREFIX = "/api/v1"
KEY_PARAMETER = header(
    "Idempotency-Key", "Up to 255 characters. Repeat the request with the same key after any failure."
)

blueprint = Blueprint("agents", __name__, description="The agent API. docs/agent-api.md describes its answers.")

_PAGE_QUERY = PageSchema()


def add_route(name: str, view: View, **operation: Any) -> None:
    row = ROUTES[name]
    answers = {"2XX": json_content("Done.", {"type": "object"}), "default": json_content("An error.", ErrorSchema)}
    operation = {"summary": name, "security": [{"api_key": []}, {"bearer": []}], "responses": answers} | operation
    route(blueprint, row.method, f"{PREFIX}{row.path}/", name.replace(".", "_"), **operation)(view)


def read(name: str, reader: Callable[[Reader, Asked], Done], schema: Schema | None = None) -> None:
    def view(**ids: str) -> Response:
        store = current_store()
        plain, who, ids = Reader(store), authenticate(store, request.environ), _plain_ids(ids)
        asked = authorize(plain, who, ROUTES[name], ids)
        asked.fields, asked.base_url = read_query(schema) if schema else {}, _base_url(store)
        done = reader(plain, asked)
        if asked.fields.get("wait") and time.monotonic() - who.read_at > AUTHORITY_FRESH_SECONDS:
            authorize(plain, who, ROUTES[name], ids)
        return respond(json_reply(done.status, done.body, done.headers))

    add_route(name, view, parameters=[query(schema)] if schema else [])


def listing(name: str, lister: Callable[[Reader, Asked], Page]) -> None:
    def paged(reader: Reader, asked: Asked) -> Done:
        page = lister(reader, asked)

        def link(number: int, exists: bool) -> str | None:
            return f"{asked.base_url}{request.path}?page={number}&page_size={page.size}" if exists else None

        after, before = (
            link(page.number + 1, page.number * page.size < page.total),
            link(page.number - 1, page.number > 1),
        )
        return Done(200, {"count": page.total, "next": after, "previous": before, "results": page.results})

    read(name, paged, _PAGE_QUERY)


def write(name: str, handler: Handler, schema: Schema | None = None, replay_check: ReplayCheck | None = None) -> None:
    def view(**ids: str) -> Response:
        store = current_store()
        return render(perform_write(store, read_write(store, name, ids, handler, loader(schema), replay_check)))

    add_write_route(name, view, schema)


def add_write_route(name: str, view: View, schema: Schema | None) -> None:
    add_route(name, view, parameters=[KEY_PARAMETER], **({"requestBody": json_body(type(schema))} if schema else {}))


def loader(schema: Schema | None) -> Callable[[dict[str, Any]], dict[str, Any]]:
    return schema.load if schema else lambda body: {}


def read_write(
    store: Store,
    name: str,
    ids: dict[str, str],
    handler: Handler,
    load: Callable[[dict[str, Any]], dict[str, Any]],
    replay_check: ReplayCheck | None = None,
) -> PrincipalWrite:
    environ = request.environ
    asked = Asked(authenticate(store, environ), _plain_ids(ids), base_url=_base_url(store))
    if "HTTP_X_API_CONTRACT" in environ:
        # Ignoring it would turn a conditional write into an unconditional one.
        raise invalid_field("X-API-Contract", "Conditional writes are not supported.")
    key = read_key(environ, in_characters=True)
    body = read_json_object(environ) if read_body(environ).strip() else {}
    return PrincipalWrite(asked, ROUTES[name], key, body, load, handler, replay_check)


def render(written: Written) -> Response:
    if written.receipt is None:
        return respond(written.reply)
    headers = {
        "operation-id": written.receipt.id,
        "idempotency-replayed": "true" if written.replayed else "false",
        "idempotency-expires-at": iso(written.receipt.expires_at),
    }
    return respond(written.reply, headers)


def authenticate(store: Store, environ: WSGIEnvironment) -> Principal:
    scheme, _, bearer = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    if token := environ.get("HTTP_X_API_KEY") or (bearer if scheme.lower() == "bearer" else ""):
        return principal_with_token(store, token.strip())
    raise ApiError("unauthenticated", "Send a member's key or a service's token in X-Api-Key, or as a bearer token.")


def _plain_ids(ids: dict[str, str]) -> dict[str, str]:
    return {name: value.lower() for name, value in ids.items()}


def _base_url(store: Store) -> str:
    return store.settings.public_url or f"{request.environ['wsgi.url_scheme']}://{request.environ.get('HTTP_HOST', '')}"
