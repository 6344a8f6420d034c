"""The three kinds of application key, and contract v1 signing."""

import hashlib
import hmac
import re
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from typing import Protocol

from onceward_client.messages import CREDENTIAL_REQUEST_HEADER, Request


class Credential(Protocol):
    def headers(self, request: Request, target: str, timestamp: int) -> dict[str, str]:
        """The headers that authenticate one try. `target` is the path and query as they go on the wire."""


class Bearer:
    def __init__(self, secret: str) -> None:
        self._secret = _checked("secret", secret)

    def __repr__(self) -> str:
        return "Bearer(...)"

    def headers(self, request: Request, target: str, timestamp: int) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._secret}"}


class _SigningKey(ABC):
    def __init__(self, key_id: str) -> None:
        self.key_id = _checked("key id", key_id)

    def __repr__(self) -> str:
        # Not even the id: it holds the secret when the two arguments are swapped.
        return f"{type(self).__name__}(...)"

    def headers(self, request: Request, target: str, timestamp: int) -> dict[str, str]:
        lines = (
            "onceward-v1",
            request.method,
            target,
            str(timestamp),
            self.key_id,
            request.trimmed_key or "",
            request.headers.get(CREDENTIAL_REQUEST_HEADER, ""),
            hashlib.sha256(request.body).hexdigest(),
        )
        signature = b64encode(self._sign("\n".join(lines).encode())).decode()
        return {"X-GM-Key-ID": self.key_id, "X-GM-Timestamp": str(timestamp), "X-GM-Signature": signature}

    @abstractmethod
    def _sign(self, text: bytes) -> bytes: ...


class HmacSha256(_SigningKey):
    def __init__(self, key_id: str, secret: str) -> None:
        super().__init__(key_id)
        self._secret = _checked("secret", secret).encode()

    def _sign(self, text: bytes) -> bytes:
        return hmac.digest(self._secret, text, "sha256")


class Ed25519(_SigningKey):
    """`secret` is the base64 of the 32 raw private bytes. Needs the extra `ed25519`."""

    def __init__(self, key_id: str, secret: str) -> None:
        # Imported here because the other credentials work without the extra.
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        super().__init__(key_id)
        if not re.fullmatch(r"[A-Za-z0-9+/]{43}=", secret):
            raise ValueError("An Ed25519 secret is 32 bytes in standard base64: 44 characters.")
        self._private_key = Ed25519PrivateKey.from_private_bytes(b64decode(secret))

    def _sign(self, text: bytes) -> bytes:
        return self._private_key.sign(text)


def _checked(name: str, value: str) -> str:
    # Left to the HTTP library, a stray newline would raise an error that quotes the whole header.
    if not re.fullmatch(r"[!-~]+", value):
        raise ValueError(f"The {name} must be printable ASCII, with no space or line break.")
    return value
