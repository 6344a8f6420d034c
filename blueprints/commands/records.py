"""`onceward orgs` and `onceward audit`"""

from typing import Any

import click

from blueprints.commands.management import management
from ledger.access.audit import Actor, list_audit
from ledger.access.organizations import list_organizations
from ledger.store.store import Store


@click.group()
def orgs() -> None:
    """Organizations. `onceward apps create APP --org NAME` makes one."""


@orgs.command("list")
@management()
def list_orgs(store: Store, actor: Actor) -> Any:
    """List the organizations."""
    return list_organizations(store)


@click.command()
@click.option("--limit", type=click.IntRange(1, 10**6), default=50, show_default=True)
@management()
def audit(store: Store, actor: Actor, limit: int) -> Any:
    """Show who changed what, newest first."""
    entries = list_audit(store, actor, limit)
    return [{name: entry.pop(name) for name in ("at", "actor", "action")} | {"detail": entry} for entry in entries]
