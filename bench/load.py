"""Drives a URL with wrk, and reads what the server's processes used meanwhile."""

import json
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

NUMBER = "@" * 12


def raw_request(method, path, headers, body):
    lines = [f"{method} {path} HTTP/1.1", "Host: bench", f"Content-Length: {len(body)}"]
    return "\r\n".join([*lines, *(f"{name}: {value}" for name, value in headers.items()), "", ""]).encode() + body


def drive(url, requests, *, connections, seconds, cycle=0):
    with tempfile.NamedTemporaryFile() as file:
        file.writelines(b"%d\n%s" % (len(request), request) for request in requests)
        file.flush()
        options = [
            "-t1",
            f"-c{connections}",
            f"-d{seconds}s",
            "--timeout=30s",
            "-s",
            Path(__file__).with_name("load.lua"),
        ]
        done = subprocess.run(["wrk", *options, url, "--", file.name, str(cycle)], capture_output=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def _total(process_ids, measure):
    total = 0
    for root in map(psutil.Process, process_ids):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += measure(process)
    return total


def cpu_seconds(process_ids):
    return _total(process_ids, lambda process: sum(process.cpu_times()[:4]))


def memory_megabytes(process_ids):
    return _total(process_ids, lambda process: process.memory_full_info().pss) / 1e6
