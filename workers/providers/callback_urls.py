"""The operation id in a message's own callback URL, for providers that have no tags.

A provider signs whatever it posts, to a URL that a caller chose as well. So ours holds a proof that only the holder of
the account's secret can make.
"""

import hmac
from ipaddress import ip_address
from urllib.parse import parse_qsl, urlsplit

from schemas.accounts import Account
from schemas.names import is_id


def reachable_callback_url(account: Account) -> str | None:
    """None when the provider could not post to it. Twilio refuses a whole message for such a URL."""
    url = account.callback_url
    # A stand-in at a base URL may be on our own network.
    return url if url and (account.base_url or _is_public(urlsplit(url).hostname or "")) else None


def stamp_url(url: str, operation_id: str, secret: str) -> str:
    return f"{url}?operation={operation_id}&proof={_proof(operation_id, secret)}"


def read_url_stamp(query: str, secret: str) -> str | None:
    values = dict(parse_qsl(query))
    operation_id, proof = values.get("operation", ""), values.get("proof", "")
    is_ours = is_id(operation_id) and proof.isascii() and hmac.compare_digest(proof, _proof(operation_id, secret))
    return operation_id if is_ours else None


def _proof(operation_id: str, secret: str) -> str:
    return hmac.digest(secret.encode(), f"onceward-callback:{operation_id}".encode(), "sha256")[:16].hex()


def _is_public(host: str) -> bool:
    try:
        return ip_address(host).is_global
    except ValueError:
        return "." in host and "_" not in host and not host.endswith(".localhost")
