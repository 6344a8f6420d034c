"""The vectors in docs/signing.md hold for the client, the gateway and the page's own examples."""

import hashlib
import hmac
import json
import re
import shutil
import subprocess
from base64 import b64decode, b64encode
from pathlib import Path
from types import SimpleNamespace

import pytest

from onceward_client import Ed25519, HmacSha256
from onceward_client.messages import Request

PAGE = (Path(__file__).parents[2] / "docs/signing.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)\n```$", PAGE, re.DOTALL | re.MULTILINE)


SHARED, *VECTORS = map(json.loads, blocks("json"))

each_vector = pytest.mark.parametrize("vector", VECTORS, ids=re.findall(r"^### (.*)", PAGE, re.MULTILINE))
each_kind = pytest.mark.parametrize("kind", ["hmac", "ed25519"])


def signature_headers(vector, kind):
    return {
        "X-GM-Key-ID": SHARED["key_id"],
        "X-GM-Timestamp": str(SHARED["timestamp"]),
        "X-GM-Signature": vector[f"{kind}_signature"],
    }


def all_headers(vector, kind):
    key = vector["idempotency_key"]
    return signature_headers(vector, kind) | ({"X-GM-Idempotency-Key": key.encode().decode("latin-1")} if key else {})


@each_vector
def test_the_body_hash_is_right(vector):
    assert hashlib.sha256(vector["body"].encode()).hexdigest() == vector["body_sha256"]


def test_the_text_shown_gives_the_first_signature():
    [text] = blocks("text")
    signature = hmac.digest(SHARED["hmac_secret"].encode(), text.encode(), "sha256")
    assert b64encode(signature).decode() == VECTORS[0]["hmac_signature"]


@each_vector
@each_kind
def test_the_client_makes_the_signature(vector, kind):
    credential = {"hmac": HmacSha256, "ed25519": Ed25519}[kind](SHARED["key_id"], SHARED[f"{kind}_secret"])
    request = Request(vector["method"], vector["target"], vector["idempotency_key"], body=vector["body"].encode())
    assert credential.headers(request, vector["target"], SHARED["timestamp"]) == signature_headers(vector, kind)


@each_vector
@each_kind
@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_gateway_takes_the_signature_for_that_request_only(rig, monkeypatch, vector, kind):
    app = rig.new_app()
    random_parts = iter([SHARED["key_id"].removeprefix("key_"), SHARED["hmac_secret"].removeprefix("ow_")])
    monkeypatch.setattr("ledger.access.keys.secrets", SimpleNamespace(token_hex=lambda _: next(random_parts)))
    if kind == "hmac":
        app.with_key("development", "hmac-sha256")
    else:
        app.with_key("development", "ed25519", public_key=b64decode(SHARED["ed25519_public_key"]))
    rig.advance(SHARED["timestamp"] * 1000 - rig.store.now())

    def status(body):
        return rig.request(vector["method"], vector["target"], all_headers(vector, kind), body.encode()).status

    assert status(vector["body"]) in (200, 201)
    assert status(vector["body"] + " ") == 401


@each_kind
@pytest.mark.skipif(not shutil.which("node"), reason="node is not on PATH")
def test_the_node_example_makes_the_headers(kind):
    [example] = blocks("js")
    driver = f"""
        const shared = {json.dumps(SHARED)};
        const signer = {kind}Signer(shared.{kind}_secret);
        const headersOf = (vector) =>
            signedHeaders(shared.key_id, signer, {{ ...vector, key: vector.idempotency_key }}, shared.timestamp * 1000);
        console.log(JSON.stringify({json.dumps(VECTORS)}.map(headersOf)));
    """
    printed = subprocess.check_output(["node", "--input-type=module"], input=example + driver, encoding="utf-8")
    assert json.loads(printed) == [all_headers(vector, kind) for vector in VECTORS]
