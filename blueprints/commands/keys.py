"""`onceward keys`"""

from base64 import b64decode
from contextlib import suppress
from typing import Any

import click

from blueprints.commands.management import management
from ledger.access.audit import Actor
from ledger.access.identities import KEY_PREFIXES, revoke_identity_key
from ledger.access.keys import change_grants, list_keys, revoke_key, rotate_key, show_key
from ledger.store.store import Store

GRACE_SECONDS_MAX = 90 * 86_400


def _decode_public_key(ctx: click.Context, param: click.Parameter, text: str | None) -> bytes | None:
    if text is None:
        return None
    with suppress(ValueError):
        if len(key := b64decode(text.strip(), validate=True)) == 32:
            return key
    raise click.BadParameter("Give the key's 32 raw bytes in standard base64, not PEM or DER.")


public_key_option = click.option(
    "--public-key", metavar="BASE64", callback=_decode_public_key, help="For ed25519: the 32 raw bytes."
)
grace_option = click.option(
    "--grace-seconds",
    type=click.IntRange(0, GRACE_SECONDS_MAX),
    default=0,
    show_default=True,
    help="How long the old key goes on working.",
)
allow_option = click.option("--allow", multiple=True, metavar="CAPABILITY", help="Grant a capability; repeatable.")


@click.group()
def keys() -> None:
    """Application keys. `onceward apps add-key` issues one."""


@keys.command("list")
@click.argument("app", required=False)
@management()
def list_all(store: Store, actor: Actor, app: str | None) -> Any:
    """List the keys of one application, or of all."""
    return list_keys(store, actor, app)


@keys.command()
@click.argument("key_id")
@management()
def show(store: Store, actor: Actor, key_id: str) -> Any:
    """Show a key, without its secret."""
    return show_key(store, actor, key_id)


@keys.command()
@click.argument("key_id")
@allow_option
@click.option("--deny", multiple=True, metavar="CAPABILITY", help="Take a capability away; repeatable.")
@management()
def change(store: Store, actor: Actor, key_id: str, allow: list[str], deny: list[str]) -> Any:
    """Change a key's capabilities. Replays are checked against the new ones."""
    change_grants(store, actor, key_id, allow, deny)
    return show_key(store, actor, key_id)


@keys.command()
@click.argument("key_id")
@grace_option
@public_key_option
@management()
def rotate(store: Store, actor: Actor, key_id: str, grace_seconds: int, public_key: bytes | None) -> Any:
    """Replace a key with one that has the same rights and replays the same sends."""
    return rotate_key(store, actor, key_id, grace_seconds, public_key)


@keys.command()
@click.argument("key_id")
@management()
def revoke(store: Store, actor: Actor, key_id: str) -> Any:
    """Stop any key at once, for replays too: an application's, a member's or a service's."""
    if key_id.startswith(tuple(KEY_PREFIXES.values())):
        revoke_identity_key(store, actor, key_id)
        return {"key_id": key_id, "status": "revoked"}
    revoke_key(store, actor, key_id)
    return show_key(store, actor, key_id)
