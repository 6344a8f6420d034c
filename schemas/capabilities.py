"""What an application key can be granted beyond sending and reading, and what each grant permits."""

import re
from urllib.parse import unquote

from schemas.errors import ApiError, invalid_field
from schemas.names import NAME

RESOLVE = "resolve"

_ROUTE = r"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|\*):(?=/)(/(\*|[^\s/*?#]*))*(/\*\*)?"
_GRAMMAR = re.compile(
    rf"{RESOLVE}|(secret|db):{NAME}"
    rf"|(guard:{NAME}|relay:(stripe|square|paypal|cloudflare))(:{_ROUTE})?"
    r"|relay:(stripe|square|paypal|cloudflare):header:[A-Za-z0-9-]+"
    r"|relay:aws(:[a-z0-9-]+:[A-Z][A-Za-z0-9]*)?"
)
_FORMS = (
    "relay:PROVIDER or guard:NAME, alone or with :METHOD:/path; relay:PROVIDER:header:NAME; "
    "relay:aws:SERVICE:Operation; secret:NAME; db:NAME; resolve"
)


def check_capability(capability: str) -> str:
    if not (capability.isprintable() and _GRAMMAR.fullmatch(capability)):
        raise invalid_field("allow", f"{capability!r} is not a capability. The forms are: {_FORMS}.")
    return capability


def require(grants: str, capability: str) -> None:
    """`grants` holds one capability a line."""
    if capability not in grants.splitlines():
        raise _forbidden(capability)


def require_header(grants: str, subject: str, header: str) -> None:
    require(grants.lower(), f"{subject}:header:{header}".lower())


def require_route(grants: str, subject: str, method: str, path: str) -> None:
    """`subject` alone permits every route."""
    for grant in grants.splitlines():
        if grant == subject:
            return
        if grant.startswith(f"{subject}:"):
            granted_method, _, pattern = grant.removeprefix(f"{subject}:").partition(":")
            if granted_method in ("*", method) and _matches(pattern, path):
                return
    raise _forbidden(f"{subject}, or one that covers this method and path")


def _matches(pattern: str, path: str) -> bool:
    """`*` is one segment, and a final `**` is any number."""
    # Some servers split a path before they decode it and some after, so an escaped slash must match both ways.
    return all(_segments_match(_segments(pattern), given) for given in (_segments(path), _segments(unquote(path))))


def _segments(path: str) -> list[str]:
    return [unquote(segment) for segment in path.removesuffix("/").split("/")]


def _segments_match(wanted: list[str], given: list[str]) -> bool:
    if wanted[-1] == "**":
        wanted, given = wanted[:-1], given[: len(wanted) - 1]
    return len(wanted) == len(given) and all(
        want == have or (want == "*" and have) for want, have in zip(wanted, given, strict=True)
    )


def _forbidden(capability: str) -> ApiError:
    return ApiError("forbidden", f"This key lacks the capability {capability}.")
