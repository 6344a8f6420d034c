"""The top-level headers of a raw MIME message, read strictly enough that no mail server can see other ones."""

import re
from dataclasses import dataclass
from typing import Self

from marshmallow import ValidationError

from schemas.limits import MIB

HEAD_BYTES_MAX = 1 * MIB

_BLANK_LINE = re.compile(rb"\n\r?\n")
# Obsolete syntax allows white space before the colon.
_HEADER = re.compile(rb"([!-9;-~]++)[ \t]*+:[^\r\0]*+")


@dataclass(frozen=True, slots=True)
class RawMessage:
    # Each header's lower-case name, and its text with LF between folded lines.
    headers: list[tuple[str, bytes]]
    newline: bytes
    body: bytes

    @classmethod
    def parse(cls, message: bytes) -> Self:
        if not (blank := _BLANK_LINE.search(message, 0, HEAD_BYTES_MAX)):
            raise ValidationError("A MIME message needs headers (at most 1 MiB), a blank line and a body.")
        head = message[: blank.start() + 1]
        headers = []
        for number, header in enumerate(re.split(rb"\n(?![ \t])", head.replace(b"\r\n", b"\n")[:-1]), 1):
            if not (found := _HEADER.fullmatch(header)):
                raise ValidationError(f"Header {number} is not 'Name: value', or holds a lone CR or a NUL.")
            headers.append((found[1].decode().lower(), header))
        return cls(headers, b"\r\n" if b"\r\n" in head else b"\n", message[blank.end() :])

    def values(self, *names: str) -> list[str]:
        found = (header.partition(b":")[2] for name, header in self.headers if name in names)
        return [value.replace(b"\n", b"").decode(errors="replace") for value in found]

    def sent_by(self, sender: str) -> bytes:
        """The message with this as its only From header."""
        kept = [header for name, header in self.headers if name != "from"]
        head = b"\n".join([f"From: {sender}".encode(), *kept, b"", b""])
        return head.replace(b"\n", self.newline) + self.body
