"""The application factory and the `onceward` command."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flask import Flask

    from ledger.store.store import Store

# Imports wait until they are needed: a worker has no use for Flask's memory, nor a command for its start-up time.


def create_app(store: "Store") -> "Flask":
    from blueprints import agents, health
    from blueprints.gateway import callbacks, disclosures, forwards, operations, resolutions, sdk, sends
    from blueprints.web import build_app

    return build_app(
        store,
        [
            sends.blueprint,
            sdk.blueprint,
            forwards.blueprint,
            disclosures.blueprint,
            operations.blueprint,
            resolutions.blueprint,
            callbacks.blueprint,
            agents.blueprint,
            health.blueprint,
        ],
    )


def main() -> None:
    from blueprints.commands import onceward

    onceward(obj=create_app, prog_name="onceward")


if __name__ == "__main__":
    main()
