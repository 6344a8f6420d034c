"""Probes for load balancers and supervisors. They need no credential and say nothing about any application."""

from flask import Response
from flask_smorest import Blueprint

from blueprints.exchange import current_store, respond, respond_json
from blueprints.reference import json_content, route
from ledger.store.clock import SECOND
from ledger.store.health import chore_ages_ms, redis_takes_writes
from schemas.messages import json_reply

blueprint = Blueprint("health", __name__, description="Probes")


@route(
    blueprint,
    "GET",
    "/healthz",
    security=[],
    responses={200: json_content("The process is serving.", {"type": "object"})},
)
def alive() -> Response:
    """Whether the process is serving"""
    return respond_json({"status": "ok"})


@route(
    blueprint,
    "GET",
    "/readyz",
    security=[],
    responses={
        200: json_content("SQL and Redis both work.", {"type": "object"}),
        503: json_content("One of them does not.", {"type": "object"}),
    },
)
def ready() -> Response:
    """Whether new sends can be accepted, and the age of the last recovery sweep"""
    store = current_store()
    ages = chore_ages_ms(store)
    checks = {"database": ages is not None, "redis": redis_takes_writes(store)}
    is_ready = all(checks.values())
    sweep_age_ms = (ages or {}).get("recovery")
    report = {
        "status": "ok" if is_ready else "unavailable",
        **checks,
        "last_recovery_age_seconds": None if sweep_age_ms is None else sweep_age_ms / SECOND,
    }
    return respond(json_reply(200 if is_ready else 503, report))
