"""Hands a stored secret to a signed request, once."""

import re
from typing import Literal

from flask import Response, request
from flask_smorest import Blueprint

from blueprints.exchange import current_store, read_json_object, respond_json
from blueprints.gateway.authentication import authenticate
from blueprints.reference import header, json_body, json_content, route
from ledger.calls.disclosures import Disclosure, disclose
from schemas.errors import ApiError, invalid_field
from schemas.gateway import DisclosedSchema, DisclosureSchema, ErrorSchema
from schemas.names import BEARER

REQUEST_ID = "X-GM-Credential-Request-ID"

blueprint = Blueprint("disclosures", __name__, description="Credential disclosure. Signed requests only.")

_BODY = DisclosureSchema()
_REFERENCE = {
    "security": [{"signature": []}],
    "parameters": [header(REQUEST_ID, "32 lower-case hex digits, new for every try.") | {"required": True}],
    "requestBody": json_body(DisclosureSchema),
    "responses": {
        200: json_content("The value for this key's environment.", DisclosedSchema),
        409: json_content("The request id has been used.", ErrorSchema),
    },
}


@route(blueprint, "POST", "/secrets/get", None, **_REFERENCE)
def get_secret() -> Response:
    """Read a secret"""
    return _disclose("secret")


@route(blueprint, "POST", "/db/get", None, **_REFERENCE)
def get_database() -> Response:
    """Read a database's credentials"""
    return _disclose("db")


def _disclose(shelf: Literal["secret", "db"]) -> Response:
    store, environ = current_store(), request.environ
    caller = authenticate(store, environ)
    if caller.kind == BEARER:
        raise ApiError("forbidden", "Disclosure needs a signed request, from an hmac-sha256 or ed25519 key.")
    request_id = environ.get("HTTP_X_GM_CREDENTIAL_REQUEST_ID", "")
    if not re.fullmatch(r"[0-9a-f]{32}", request_id):
        raise invalid_field(REQUEST_ID, "Must be exactly 32 lower-case hexadecimal characters.")
    name = _BODY.load(read_json_object(environ))["name"]
    operation_id, value = disclose(store, Disclosure(caller, request_id, shelf, name))
    return respond_json({"name": name, "value": value}, {"operation-id": operation_id})
