"""Gobii's TypeScript client, unchanged, against a running gateway."""

import json
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.conftest import EVERYTHING
from tests.harness.principals import new_member

FOLDER = Path(__file__).parent / "gobii"


def test_every_call_of_the_client_works(live):
    if not (FOLDER / "node_modules" / "@gobii-ai" / "client").is_dir():
        (pytest.fail if EVERYTHING else pytest.skip)(f"@gobii-ai/client is not installed: run npm install in {FOLDER}")
    member = new_member(live)

    command = ["node", FOLDER / "tour.js", str(urlsplit(live.url).port), member.token]
    seen = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60).stdout)

    agent, task = seen.pop("agent"), seen.pop("task")
    assert (agent["name"], agent["userEmail"]) == ("Third", member.name)
    assert (task["agentId"], task["prompt"], task["outputSchema"]) == (agent["id"], "Leap", {"type": "array"})
    # A time that the client could not read would be null.
    assert agent["createdAt"] <= task["createdAt"] <= task["updatedAt"]
    assert seen == {
        "agents": ["Third"],
        "cancels": ["cancelled", 409],
        "result": "cancelled",
        "tasks": ["Just once"],
        "count": 1,
        "otherResult": "cancelled",
        "gone": [404, 404],
    }
