"""`/sdk/{provider}/...`: the plain send routes, at the provider's paths and in its words."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import flask
from flask import Response, request
from flask_smorest import Blueprint

from blueprints.errors import as_api_error
from blueprints.exchange import current_store, respond
from blueprints.gateway.answers import operation_headers
from blueprints.gateway.authentication import authenticate
from blueprints.gateway.headers import KEY_PARAMETERS
from blueprints.gateway.sdk.answers import native_answer, native_error
from blueprints.gateway.sdk.dialects import DIALECTS, Dialect
from blueprints.gateway.sends import FORM, send_request
from blueprints.reference import View, json_content, route
from ledger.access.callers import Caller
from ledger.calls.submission import submit
from schemas.errors import ApiError

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")

blueprint = Blueprint(
    "sdk", __name__, description="Sends from a provider's own SDK, with the application's bearer key as its credential."
)


def _send(dialect: Dialect, caller: Caller) -> Response:
    store = current_store()
    # No SDK has a way to read "accepted, outcome to come".
    call_request = replace(send_request(store, request.environ, caller, dialect.provider), respond_async=False)
    if call_request.key is None:
        call_request = replace(call_request, patience_seconds=dialect.keyless_patience_seconds)
    admission = submit(store, call_request)
    return respond(native_answer(store, dialect, call_request, admission), operation_headers(call_request, admission))


def _refuse_path(dialect: Dialect, caller: Caller) -> Response:
    paths = " and ".join(dialect.paths)
    raise ApiError(
        "not_found", f"Of {dialect.provider.title}'s API, the gateway serves only single sends: POST {paths}"
    )


def _view(dialect: Dialect, act: Callable[[Dialect, Caller], Response]) -> View:
    def view(**_: str) -> Response:
        try:
            if token := dialect.token(request):
                request.environ["HTTP_AUTHORIZATION"] = f"Bearer {token}"
            response = act(dialect, authenticate(current_store(), request.environ))
        except Exception as error:
            response = respond(native_error(dialect, as_api_error(error)))
        response.headers.update(dialect.headers)
        return response

    return view


def _reference(dialect: Dialect) -> dict[str, Any]:
    provider = dialect.provider
    body = {"schema": type(provider.request_schema), "example": provider.example}
    return {
        "summary": f"Send through {provider.title}, as its SDK does",
        "parameters": KEY_PARAMETERS,
        "requestBody": {"required": True, "content": {FORM if provider.takes_forms else "application/json": body}},
        "responses": {
            "default": json_content(f"{provider.title}'s own reply, or an error in its shape.", {"type": "object"})
        },
    }


def _add_routes(dialect: Dialect) -> None:
    name = dialect.provider.name
    for number, path in enumerate(dialect.paths):
        route(blueprint, "POST", f"/sdk/{name}{path}", f"{name}_{number}", **_reference(dialect))(_view(dialect, _send))
    # Flask's own method, which keeps these out of the API reference.
    add_unlisted = partial(flask.Blueprint.add_url_rule, blueprint, methods=_METHODS)
    add_unlisted(f"/sdk/{name}", f"{name}_root", _view(dialect, _refuse_path))
    add_unlisted(f"/sdk/{name}/<path:rest>", f"{name}_rest", _view(dialect, _refuse_path))


for _dialect in DIALECTS:
    _add_routes(_dialect)
