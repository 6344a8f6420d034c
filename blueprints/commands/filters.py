"""The options by which `onceward operations` picks calls out."""

import re
from typing import Any

import click

from blueprints.commands.management import Command
from ledger.access.applications import find_application
from ledger.access.audit import Actor
from ledger.calls.selection import Scope, Selection
from ledger.store.clock import DAY, HOUR, MINUTE, SECOND, iso
from ledger.store.store import Store
from schemas.gateway import STATES
from schemas.names import ENVIRONMENTS
from schemas.operations import FilterSchema

_UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY}
_TIMES = ("since", "until", "unknown_before")
_OPTIONS = (
    click.option("--app", metavar="APP"),
    click.option("--env", "environment", type=click.Choice(ENVIRONMENTS)),
    click.option("--provider", metavar="NAME", help="A provider, or guard:NAME."),
    click.option("--state", type=click.Choice(STATES)),
    click.option("--since", metavar="TIME", help="Accepted at or after: RFC 3339, or an age such as 90m, 2h or 3d."),
    click.option("--until", metavar="TIME", help="Accepted before."),
    click.option("--unknown-before", metavar="TIME", help="Last became unknown no later than."),
    click.option("--recipient", help="An email address or a phone number."),
    click.option("--label", help="The caller's Operation-Label."),
    click.option("--message-id", help="The provider's id."),
    click.option("--contradicted", is_flag=True, default=None, help="Evidence went against an operator's ruling."),
)


def filter_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def select_calls(store: Store, actor: Actor, options: dict[str, Any]) -> Selection:
    filters = given(options)
    app, environment = filters.pop("app", None), filters.pop("environment", None)
    for name in _TIMES:
        if age := re.fullmatch(r"([0-9]{1,5})([smhd])", filters.get(name, "")):
            filters[name] = iso(store.now() - int(age[1]) * _UNITS[age[2]])
    scope = Scope(actor.organization_id, None if app is None else find_application(store, actor, app), environment)
    return Selection(scope, **FilterSchema().load(filters))
