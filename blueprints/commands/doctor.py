"""`onceward doctor`"""

from collections.abc import Iterator
from typing import Any

import click

from blueprints.commands.management import fail_after_report, management
from blueprints.commands.notices import note_pauses
from ledger.access.applications import list_applications
from ledger.access.audit import Actor
from ledger.access.vault import find_account
from ledger.store.store import Store
from schemas.accounts import Account
from schemas.names import PRODUCTION
from workers.checkups import check_account
from workers.providers import SEND_PROVIDERS
from workers.providers.checkups.findings import Finding, Status, Topic


@click.command()
@click.argument("app", required=False)
@click.option("--offline", is_flag=True, help="Check the stored settings only, and ask no provider.")
@management()
def doctor(store: Store, actor: Actor, app: str | None, offline: bool) -> Any:
    """Check that credentials work, and that unknown sends can settle by themselves.

    It only reads from providers. The exit status is 1 when something is missing.
    """
    providers: list[dict[str, Any]] = []
    details: list[dict[str, Any]] = []
    for application, provider, account in _sending_accounts(store, actor, app):
        names = {"application": application, "provider": provider}
        findings = check_account(store, provider, account, offline=offline)
        verdicts = {topic.value: _worst(findings, topic) for topic in Topic}
        providers.append(names | verdicts | {"callback_url": account.callback_url})
        details += [names | finding._asdict() for finding in findings if finding.status is not Status.OK]
    missing = sum(detail["status"] is Status.MISSING for detail in details)
    if missing:
        fail_after_report()
    note_pauses(store, actor)
    return {"missing": missing, "providers": providers, "findings": details}


def _sending_accounts(store: Store, actor: Actor, app: str | None) -> Iterator[tuple[str, str, Account]]:
    """Other environments capture their sends, so nothing in them is ever unknown."""
    for application in list_applications(store, actor, app):
        for provider in SEND_PROVIDERS:
            if found := find_account(store, application["name"], PRODUCTION, provider):
                yield application["name"], provider, found[1]


def _worst(findings: list[Finding], topic: Topic) -> Status:
    return max((finding.status for finding in findings if finding.topic is topic), key=list(Status).index)
