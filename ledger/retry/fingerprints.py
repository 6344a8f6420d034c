"""Keyed hashes that recognise a key and its request.

Stored receipts depend on every byte that `canonical` writes, so it uses no serialiser and never changes.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ledger.retry.policies import Policy
from ledger.store.sealing import Sealer

Facts = Mapping[str, Any]


def hash_key(sealer: Sealer, policy: Policy, facts: Facts, key: str) -> bytes:
    return sealer.digest("key", canonical([policy.name, *(facts[name] for name in policy.namespace), key]))


def fingerprint(sealer: Sealer, policy: Policy, facts: Facts, key_hash: bytes) -> bytes:
    # Mixing the key in keeps the table from showing which requests had the same content.
    return sealer.digest("fingerprint", canonical([key_hash, *(facts[name] for name in policy.fingerprint)]))


def canonical(value: Any) -> bytes:
    """Equal for values that are equal as JSON, and for no others."""
    parts: list[bytes] = []
    _write(value, parts)
    return b"".join(parts)


def _write(value: Any, parts: list[bytes]) -> None:
    if isinstance(value, str):
        encoded = value.encode()
        parts += (b"s%d:" % len(encoded), encoded)
    elif isinstance(value, dict):
        parts.append(b"o%d:" % len(value))
        for name in sorted(value):
            _write(name, parts)
            _write(value[name], parts)
    elif isinstance(value, list):
        parts.append(b"a%d:" % len(value))
        for item in value:
            _write(item, parts)
    elif isinstance(value, bytes):
        parts += (b"b%d:" % len(value), value)
    elif value is None or isinstance(value, bool):
        parts.append({None: b"z", True: b"t", False: b"f"}[value])
    else:
        parts.append(_number(Decimal(value)))


def _number(number: Decimal) -> bytes:
    # Not Decimal.normalize, which rounds to the context's precision.
    mantissa, _, exponent = f"{number:e}".partition("e")
    digits = mantissa.replace(".", "").rstrip("0")
    return f"n{digits}e{int(exponent)};".encode() if number else b"n0;"
