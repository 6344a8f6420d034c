"""What a check-up reports, and how it reads a provider's settings."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from schemas.accounts import Account
from schemas.messages import Request
from workers.providers.base import Ask, Cause, Payload, Refused, SendProvider
from workers.providers.callback_urls import reachable_callback_url
from workers.providers.json_api import read_object

# How Resend, Twilio and AWS refuse a key that lacks the right to read.
MAY_NOT_READ = {"restricted_api_key", "70051", "AccessDenied", "AccessDeniedException"}


class Topic(StrEnum):
    CREDENTIALS = "credentials"
    SETTLING = "settling"


class Status(StrEnum):
    """From best to worst."""

    NOTE = "note"
    OK = "ok"
    NOT_CHECKED = "not checked"
    MISSING = "missing"


class Finding(NamedTuple):
    topic: Topic
    status: Status
    detail: str


class UnansweredError(Exception):
    """An `ask` got no reply, or was told to make no request. The argument is a sentence that says which."""


@dataclass(frozen=True, slots=True)
class Reading:
    """A provider's answer to one read. It is true when the read worked."""

    body: bytes = b""
    # A sentence on why it did not.
    obstacle: str | None = None
    refusal: Refused | None = None

    def __bool__(self) -> bool:
        return self.obstacle is None

    @property
    def document(self) -> Payload:
        return read_object(self.body)

    @property
    def found_nothing(self) -> bool:
        return self.refusal is not None and "NotFound" in self.refusal.code

    def on_credentials(self) -> Finding:
        if self.obstacle is None:
            return Finding(Topic.CREDENTIALS, Status.OK, "The provider accepts them.")
        if self.refusal and self.refusal.cause is Cause.CREDENTIALS and self.refusal.code not in MAY_NOT_READ:
            return Finding(Topic.CREDENTIALS, Status.MISSING, f"The provider refuses them ({self.refusal.code}).")
        return Finding(Topic.CREDENTIALS, Status.NOT_CHECKED, self.obstacle)

    def unchecked(self, requirement: str) -> Finding:
        return Finding(Topic.SETTLING, Status.NOT_CHECKED, f"{requirement} {self.obstacle}")


@dataclass(frozen=True, slots=True)
class Probe:
    provider: SendProvider
    ask: Ask

    def read(self, request: Request) -> Reading:
        try:
            reply = self.ask(request)
        except UnansweredError as error:
            return Reading(obstacle=str(error))
        if reply.status == 200:
            return Reading(reply.body)
        # The provider's message is never shown, since it may quote the credentials.
        verdict = self.provider.classify(reply)
        refusal = verdict if isinstance(verdict, Refused) else None
        if refusal and refusal.code in MAY_NOT_READ:
            return Reading(obstacle="The credentials are not allowed to read.", refusal=refusal)
        return Reading(obstacle=f"The provider answered {reply.status}.", refusal=refusal)


def ok(detail: str) -> Finding:
    return Finding(Topic.SETTLING, Status.OK, detail)


def note(detail: str) -> Finding:
    return Finding(Topic.SETTLING, Status.NOTE, detail)


def missing(detail: str) -> Finding:
    return Finding(Topic.SETTLING, Status.MISSING, detail)


def prerequisites(account: Account, **fields: str) -> Iterator[Finding]:
    """What every callback needs: a public URL, and these credential fields, each given with what it holds."""
    if account.callback_url is None:
        yield missing("Set ONCEWARD_PUBLIC_URL to the address at which providers reach this gateway.")
    elif reachable_callback_url(account) is None:
        yield missing("Set ONCEWARD_PUBLIC_URL to a public host, with no underscore in its name.")
    for name, meaning in fields.items():
        if not account.credentials.get(name):
            yield missing(f"Add the credential {name}: {meaning}.")


def url_to_register(account: Account) -> str:
    return account.callback_url or "the callback URL"
