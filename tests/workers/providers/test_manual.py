import re
from pathlib import Path

from schemas.documents import parse_json
from tests.fakes.samples import PROVIDERS
from tests.workers.providers.support import build

MANUAL = Path(__file__).parents[3] / "docs/providers.md"


def test_the_manual_has_a_valid_example_for_each_provider():
    examples = re.findall(r"```json\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    for name, example in zip(PROVIDERS, examples, strict=True):
        assert build(name, parse_json(example.encode())).body
