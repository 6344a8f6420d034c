"""What an application key may read: its own environment's operations and captures, and the application's usage."""

from flask import Response, request
from flask_smorest import Blueprint
from marshmallow import Schema, ValidationError, fields, validate, validates_schema

from blueprints.exchange import current_store, read_query, respond_json
from blueprints.gateway.answers import identifying_headers
from blueprints.gateway.authentication import authenticate
from blueprints.gateway.headers import KEY_PARAMETERS, read_key
from blueprints.reference import json_content, query, route
from ledger.access.applications import read_usage
from ledger.calls.call import upstream_provider
from ledger.calls.captures import list_captures, read_capture
from ledger.calls.lookup import describe_call, own_call, own_key_holder
from ledger.calls.submission import key_hash_of
from ledger.retry.policies import GUARD, POLICIES
from schemas.errors import ApiError
from schemas.gateway import CapturePageSchema, CaptureSchema, OperationSchema, PageQuerySchema, UsageSchema
from workers.providers import SEND_PROVIDERS

blueprint = Blueprint("operations", __name__, description="Operations, captures and usage")


class LookupQuerySchema(Schema):
    provider = fields.String(validate=validate.OneOf(tuple(SEND_PROVIDERS)))
    upstream = fields.String()

    @validates_schema
    def name_one(self, query: dict[str, str], **_: object) -> None:
        if len(query) != 1:
            raise ValidationError("Give either provider or upstream.", "provider")


_LOOKUP_QUERY, _PAGE_QUERY = LookupQuerySchema(), PageQuerySchema()


@route(
    blueprint,
    "GET",
    "/operations/<operation_id>",
    responses={200: json_content("The operation and its history.", OperationSchema)},
)
def show_operation(operation_id: str) -> Response:
    """Read an operation"""
    store = current_store()
    call = own_call(store, authenticate(store, request.environ), operation_id)
    return respond_json(describe_call(store, call), identifying_headers(call))


@route(
    blueprint,
    "GET",
    "/operations/lookup",
    parameters=[query(_LOOKUP_QUERY), *KEY_PARAMETERS],
    responses={200: json_content("The operation that holds the key.", OperationSchema)},
)
def look_up_operation() -> Response:
    """Find an operation by its idempotency key

    The key goes in its usual header, which keeps it out of proxies' logs.
    """
    store = current_store()
    caller = authenticate(store, request.environ)
    named = read_query(_LOOKUP_QUERY)
    if provider := named.get("provider"):
        policy = POLICIES[SEND_PROVIDERS[provider].kind]
    else:
        policy, provider = GUARD, upstream_provider(named["upstream"])
    key = read_key(request.environ)
    if key is None:
        raise ApiError("idempotency_key_required", "Send the key to look for in X-GM-Idempotency-Key.")
    call = own_key_holder(store, caller, key_hash_of(store, caller, policy, provider, key))
    return respond_json(describe_call(store, call), identifying_headers(call))


@route(
    blueprint,
    "GET",
    "/captures",
    parameters=[query(_PAGE_QUERY)],
    responses={200: json_content("Newest first.", CapturePageSchema)},
)
def page_of_captures() -> Response:
    """List captured messages"""
    store = current_store()
    return respond_json(list_captures(store, authenticate(store, request.environ), **read_query(_PAGE_QUERY)))


@route(
    blueprint,
    "GET",
    "/captures/<operation_id>",
    responses={200: json_content("The message as it was submitted.", CaptureSchema)},
)
def show_capture(operation_id: str) -> Response:
    """Read a captured message"""
    store = current_store()
    capture = read_capture(store, authenticate(store, request.environ), operation_id)
    return respond_json(capture, {"operation-id": capture["operation_id"], "onceward-captured": "true"})


@route(blueprint, "GET", "/usage", responses={200: json_content("This UTC month, over all environments.", UsageSchema)})
def show_usage() -> Response:
    """Read the application's usage"""
    store = current_store()
    usage = read_usage(store, authenticate(store, request.environ).application_id)
    return respond_json({name: usage[name] for name in ("month", "used", "allowance")})
