"""`onceward providers`"""

import sys
from typing import Any

import click
from marshmallow import Schema

from blueprints.commands.management import (
    environment_option,
    management,
    note,
    rate_option,
    read_secret,
    read_secret_object,
)
from ledger.access.applications import find_application
from ledger.access.audit import Actor
from ledger.access.vault import delete_entry, list_entries, put_entry, read_entry
from ledger.calls.call import relay_provider
from ledger.calls.gates import paused_lanes
from ledger.calls.pauses import pause_provider, resume_provider
from ledger.store.store import Store
from schemas.accounts import check_base_url
from schemas.names import ENVIRONMENTS, PRODUCTION
from workers.providers import SEND_PROVIDERS
from workers.providers.relays import RELAYS

_CREDENTIALS = {name: each.credentials_schema for kind in (SEND_PROVIDERS, RELAYS) for name, each in kind.items()}

provider_argument = click.argument("provider", type=click.Choice(tuple(_CREDENTIALS)), metavar="PROVIDER")


@click.group()
def providers() -> None:
    """Providers' credentials, per application and environment."""


@providers.command("set")
@click.argument("app")
@provider_argument
@environment_option
@click.option("--base-url", metavar="URL", help="Replaces the provider's scheme and host.")
@management()
def set_credentials(store: Store, actor: Actor, app: str, provider: str, environment: str, base_url: str | None) -> Any:
    """Store credentials, read as JSON from standard input or asked for one by one."""
    find_application(store, actor, app)
    base_url = None if base_url is None else check_base_url(base_url)
    account = {"credentials": _read_credentials(_CREDENTIALS[provider]), "base_url": base_url}
    put_entry(store, actor, app, environment, "provider", provider, account)
    if provider in SEND_PROVIDERS and environment != PRODUCTION:
        relay = " The relay does call out." if provider in RELAYS else ""
        note(f"Note: {environment} captures email and SMS instead of sending them. Only production sends.{relay}")
    return _describe(provider, environment, account)


@providers.command("list")
@click.argument("app")
@management()
def list_all(store: Store, actor: Actor, app: str) -> Any:
    """List an application's providers. Credentials are never shown."""
    paused = paused_lanes(store, find_application(store, actor, app))
    return [
        _describe(address.name, address.environment, read_entry(store, address))
        | {
            "paused_by": paused.get((address.environment, address.name))
            or paused.get((address.environment, relay_provider(address.name))),
            "updated_at": updated_at,
        }
        for address, updated_at in list_entries(store, actor, app, "provider")
    ]


@providers.command()
@click.argument("app")
@provider_argument
@environment_option
@management()
def delete(store: Store, actor: Actor, app: str, provider: str, environment: str) -> Any:
    """Delete a provider's credentials."""
    delete_entry(store, actor, app, environment, "provider", provider)
    return {"deleted": provider, "environment": environment}


_lane_environment = click.option(
    "--env", "environment", type=click.Choice(ENVIRONMENTS), default=PRODUCTION, show_default=True
)


@providers.command()
@click.argument("app")
@click.argument("provider")
@_lane_environment
@management()
def pause(store: Store, actor: Actor, app: str, provider: str, environment: str) -> Any:
    """Hold the calls not yet started, and answer new ones 503. PROVIDER may be guard:NAME or relay:aws."""
    pause_provider(store, actor, app, environment, provider)
    return {"paused": provider, "environment": environment}


@providers.command()
@click.argument("app")
@click.argument("provider")
@_lane_environment
@rate_option
@management()
def resume(store: Store, actor: Actor, app: str, provider: str, environment: str, rate: float) -> Any:
    """End a pause, whoever began it, and let the held calls go at a rate. Run it again to change the rate."""
    released = resume_provider(store, actor, app, environment, provider, rate)
    return {
        "resumed": provider,
        "environment": environment,
        "held_calls": released,
        "seconds_to_send": round(released / rate),
    }


def _read_credentials(schema: Schema) -> Any:
    if not sys.stdin.isatty():
        return schema.load(read_secret_object("credentials"))
    prompts = {name: name if field.required else f"{name} (optional)" for name, field in schema.fields.items()}
    return schema.load(
        {name: value for name, prompt in prompts.items() if (value := read_secret(prompt).decode().strip())}
    )


def _describe(provider: str, environment: str, account: dict[str, Any]) -> dict[str, Any]:
    fields = sorted(account["credentials"])
    return {"provider": provider, "environment": environment, "base_url": account["base_url"], "fields": fields}
