"""Everything that a deployment has stored, for searching."""

import base64
import subprocess
import zlib
from contextlib import suppress

from tests.harness.servers import postgres_programs


def sql_dump(deployment):
    url = deployment.environment["DATABASE_URL"]
    if url.startswith("sqlite"):
        return b"".join(file.read_bytes() for file in deployment.folder.glob("db*"))
    return subprocess.run([postgres_programs() / "pg_dump", url], capture_output=True, check=True).stdout


def redis_dump(client):
    readers = {
        b"string": lambda key: [client.get(key) or b""],
        b"hash": client.hvals,
        b"list": lambda key: client.lrange(key, 0, -1),
        b"set": client.smembers,
        b"zset": lambda key: client.zrange(key, 0, -1),
        b"none": lambda key: [],
    }
    values = [value for key in client.scan_iter() for value in (key, *readers[client.type(key)](key))]
    for value in list(values):
        with suppress(zlib.error):
            values.append(zlib.decompress(value))
    return b"\n".join(values)


def spellings(text):
    shifted = (base64.b64encode(b" " * shift + text.encode())[4:-4] for shift in range(3))
    return [text.encode(), text.encode().hex().encode(), *shifted]
