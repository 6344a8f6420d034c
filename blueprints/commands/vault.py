"""`onceward upstreams`, `onceward secrets` and `onceward databases`"""

from typing import Any, Literal

import click

from blueprints.commands.management import environment_option, management, read_secret
from ledger.access.applications import find_application
from ledger.access.audit import Actor
from ledger.access.vault import Shelf, delete_entry, list_entries, put_entry, read_entry
from ledger.calls.call import upstream_provider
from ledger.calls.gates import paused_lanes
from ledger.store.store import Store
from schemas.accounts import check_base_url
from schemas.documents import parse_json
from schemas.limits import MIB, SECRET_BYTES_MAX
from schemas.upstreams import UpstreamSchema


def _add_delete(group: click.Group, shelf: Shelf) -> None:
    @group.command()
    @click.argument("app")
    @click.argument("name")
    @environment_option
    @management()
    def delete(store: Store, actor: Actor, app: str, name: str, environment: str) -> Any:
        """Delete one, from one environment."""
        delete_entry(store, actor, app, environment, shelf, name)
        return {"deleted": name, "environment": environment}


@click.group()
def upstreams() -> None:
    """HTTP APIs that /guard/NAME/... makes safe to retry."""


@upstreams.command("set")
@click.argument("app")
@click.argument("name")
@environment_option
@click.option("--base-url", required=True, metavar="URL", help="Callers' paths go below it.")
@click.option("--pass-header", multiple=True, metavar="NAME", help="Let this header cross too, both ways; repeatable.")
@management()
def set_upstream(
    store: Store, actor: Actor, app: str, name: str, environment: str, base_url: str, pass_header: list[str]
) -> Any:
    """Register an upstream. Standard input gives the headers to add: {"headers": {"Authorization": "..."}}."""
    base_url = check_base_url(base_url)
    document = parse_json(read_secret('{"headers": {...}}, or nothing').strip() or b"{}")
    if isinstance(document, dict) and pass_header:
        document["pass_headers"] = pass_header
    account = {"credentials": UpstreamSchema().load(document), "base_url": base_url}
    put_entry(store, actor, app, environment, "upstream", name, account)
    return _describe_upstream(name, environment, account)


@upstreams.command("list")
@click.argument("app")
@management()
def list_upstreams(store: Store, actor: Actor, app: str) -> Any:
    """List an application's upstreams. Header values are never shown."""
    paused = paused_lanes(store, find_application(store, actor, app))
    return [
        _describe_upstream(address.name, address.environment, read_entry(store, address))
        | {"paused_by": paused.get((address.environment, upstream_provider(address.name))), "updated_at": updated_at}
        for address, updated_at in list_entries(store, actor, app, "upstream")
    ]


_add_delete(upstreams, "upstream")


def _describe_upstream(name: str, environment: str, account: dict[str, Any]) -> dict[str, Any]:
    upstream = account["credentials"]
    return {
        "name": name,
        "environment": environment,
        # Only the origin: a chat service's webhook keeps its secret in the path.
        "origin": "/".join(account["base_url"].split("/")[:3]),
        "headers": sorted(upstream["headers"]),
        "pass_headers": upstream["pass_headers"],
    }


def _value_commands(name: str, shelf: Literal["secret", "db"], summary: str) -> click.Group:
    group = click.Group(name, help=summary)

    @group.command("set")
    @click.argument("app")
    @click.argument("name")
    @environment_option
    @management()
    def set_value(store: Store, actor: Actor, app: str, name: str, environment: str) -> Any:
        """Store a value from standard input or a prompt. One final newline is dropped."""
        put_entry(store, actor, app, environment, shelf, name, _read_value())
        return {"name": name, "environment": environment, "capability": f"{shelf}:{name}"}

    @group.command("list")
    @click.argument("app")
    @management()
    def list_values(store: Store, actor: Actor, app: str) -> Any:
        """List the names. Values are never shown."""
        entries = list_entries(store, actor, app, shelf)
        return [{"name": each.name, "environment": each.environment, "updated_at": at} for each, at in entries]

    _add_delete(group, shelf)
    return group


def _read_value() -> str:
    raw = read_secret("value")
    raw = raw[:-2] if raw.endswith(b"\r\n") else raw.removesuffix(b"\n")
    if not 0 < len(raw) <= SECRET_BYTES_MAX:
        raise click.ClickException(f"The value must be neither empty nor larger than {SECRET_BYTES_MAX // MIB} MiB.")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise click.ClickException("The value is not UTF-8 text. Encode a binary value in base64.") from None


secrets = _value_commands("secrets", "secret", "Values that POST /secrets/get discloses.")
databases = _value_commands("databases", "db", "Database credentials that POST /db/get discloses.")
