"""What an operator gives the gateway so that it can call a provider."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Account:
    credentials: dict[str, Any] = field(repr=False)
    # Replaces the provider's scheme and host. It has no trailing slash.
    base_url: str | None = None
