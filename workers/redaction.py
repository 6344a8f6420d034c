"""Keeps our credentials out of replies. AWS's signature errors, and any echo route, quote the request's headers."""

from collections.abc import Iterable

from schemas.documents import dump_json
from schemas.messages import Reply

MASK = "[redacted]"
# Anything shorter is no credential, and would match by chance.
SECRET_CHARS_MIN = 12


def redact(reply: Reply, secrets: Iterable[str]) -> Reply:
    headers, body = reply.headers, reply.body
    for secret in sorted((each for each in secrets if len(each) >= SECRET_CHARS_MIN), key=len, reverse=True):
        in_json = dump_json(secret)[1:-1]
        for spelling in {secret.encode(), in_json, in_json.replace(b"/", b"\\/")}:
            body = body.replace(spelling, MASK.encode())
        headers = {name: value.replace(secret, MASK) for name, value in headers.items()}
    return Reply(reply.status, headers, body)
