"""`onceward webhooks`"""

import time
from typing import Any

import click

from blueprints.commands.management import environment_option, management
from ledger.access.audit import Actor
from ledger.calls.changes import EVENT_TYPES
from ledger.deliveries.attempts import list_deliveries
from ledger.deliveries.outbox import retry_failed, send_test
from ledger.deliveries.webhooks import add_webhook, delete_webhook, list_webhooks, rotate_secret
from ledger.store.store import Store

_ADVICE = {"address_refused": " Its address is private, and the worker's ONCEWARD_WEBHOOK_ALLOW does not list it."}


@click.group()
def webhooks() -> None:
    """URLs that are told when an operation settles or becomes unknown."""


@webhooks.command()
@click.argument("app")
@environment_option
@click.option("--url", required=True)
@click.option("--event", "events", multiple=True, type=click.Choice(EVENT_TYPES), help="Repeatable; all by default.")
@management()
def add(store: Store, actor: Actor, app: str, environment: str, url: str, events: list[str]) -> Any:
    """Register a URL. Its signing secret is shown this once."""
    return add_webhook(store, actor, app, environment, url, events or EVENT_TYPES)


@webhooks.command("list")
@click.argument("app")
@management()
def list_all(store: Store, actor: Actor, app: str) -> Any:
    """List an application's webhooks."""
    return list_webhooks(store, actor, app)


@webhooks.command("test")
@click.argument("webhook_id")
@management()
def try_webhook(store: Store, actor: Actor, webhook_id: str) -> Any:
    """Have a worker deliver a `webhook.test` event, and report its first attempt."""
    delivery_id = send_test(store, actor, webhook_id)
    deadline = time.monotonic() + store.settings.provider_timeout_seconds + 5
    while time.monotonic() < deadline:
        [delivery] = list_deliveries(store, actor, webhook_id, 1, delivery_id)
        if delivery["state"] == "delivered":
            return delivery
        if outcome := next((attempt["outcome"] for attempt in delivery["attempts"]), None):
            raise click.ClickException(f"Not delivered: {outcome}.{_ADVICE.get(outcome, '')}")
        time.sleep(0.1)
    raise click.ClickException("No worker has delivered it yet. Is one running?")


@webhooks.command()
@click.argument("webhook_id")
@click.option("--limit", type=click.IntRange(1, 10_000), default=20, show_default=True)
@management()
def deliveries(store: Store, actor: Actor, webhook_id: str, limit: int) -> Any:
    """List the newest deliveries, with every attempt."""
    return list_deliveries(store, actor, webhook_id, limit)


@webhooks.command()
@click.argument("webhook_id")
@management()
def retry(store: Store, actor: Actor, webhook_id: str) -> Any:
    """Give the deliveries that have failed for good another round of attempts."""
    return {"deliveries_retried": retry_failed(store, actor, webhook_id)}


@webhooks.command()
@click.argument("webhook_id")
@management()
def rotate(store: Store, actor: Actor, webhook_id: str) -> Any:
    """Issue a new signing secret. Both sign for 24 hours."""
    return rotate_secret(store, actor, webhook_id)


@webhooks.command()
@click.argument("webhook_id")
@management()
def delete(store: Store, actor: Actor, webhook_id: str) -> Any:
    """Delete a webhook with its deliveries."""
    delete_webhook(store, actor, webhook_id)
    return {"deleted": webhook_id}
