"""What an application key can be granted, beyond sending and reading its own environment."""

import re

from schemas.errors import invalid_field
from schemas.names import NAME

RELAYS = ("stripe", "square", "paypal", "aws", "cloudflare")

_GRAMMAR = re.compile(rf"resolve|relay:({'|'.join(RELAYS)})|(guard|secret|db):{NAME}")


def check_capability(capability: str) -> str:
    if not _GRAMMAR.fullmatch(capability):
        forms = f"relay:PROVIDER ({', '.join(RELAYS)}), guard:NAME, secret:NAME, db:NAME or resolve"
        raise invalid_field("allow", f"{capability!r} is not a capability. Use {forms}.")
    return capability
