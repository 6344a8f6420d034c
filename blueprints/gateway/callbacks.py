"""Where providers post their events."""

from flask import Response, request
from flask_smorest import Blueprint

from blueprints.exchange import current_store, read_body, respond, respond_json
from blueprints.reference import json_content, route
from ledger.store.logs import describe, log
from schemas.errors import ApiError
from schemas.gateway import ErrorSchema
from schemas.limits import MIB
from schemas.messages import error_reply
from workers.callbacks import take_callback
from workers.providers.events.callback import Callback, UnverifiedError

# Room for a Postmark bounce that quotes its message.
CALLBACK_BYTES_MAX = 2 * MIB

blueprint = Blueprint("callbacks", __name__, description="Providers' events")


@route(
    blueprint,
    "POST",
    "/callbacks/<provider>/<app>/<env>",
    security=[],
    responses={
        200: json_content("The event is genuine. What it proves, if anything, is recorded.", {"type": "object"}),
        401: json_content("The event could not be verified, and nothing changed.", ErrorSchema),
        503: json_content("The gateway failed. Post the event again.", ErrorSchema),
    },
)
def receive_callback(provider: str, app: str, env: str) -> Response:
    """Take a provider's event

    Providers call this, each with its own signature or login.
    """
    callback = _read_callback()
    try:
        take_callback(current_store(), provider, app, env, callback)
    except UnverifiedError as error:
        log.warning("callback_refused", reason=str(error))
        # One answer for every cause, so that a stranger cannot learn which applications exist.
        refusal = ApiError("unauthenticated", "The callback could not be verified.")
        return respond(error_reply(refusal), {"www-authenticate": 'Basic realm="onceward"'})
    except Exception as error:
        log.error("callback_failed", **describe(error))
        raise ApiError("temporarily_unavailable", "The event was not recorded. Post it again.") from None
    return respond_json({})


def _read_callback() -> Callback:
    if (request.content_length or 0) > CALLBACK_BYTES_MAX or len(read_body(request.environ)) > CALLBACK_BYTES_MAX:
        raise ApiError("request_too_large", f"The body is larger than {CALLBACK_BYTES_MAX // MIB} MiB.")
    headers = {name.lower(): value for name, value in request.headers.items()}
    return Callback(request.query_string.decode("latin-1"), headers, read_body(request.environ))
