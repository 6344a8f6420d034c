"""Checks that a caller's JSON Schema is one."""

import json
from typing import Any

from marshmallow import ValidationError

from schemas.documents import dump_json

# Checking takes about a millisecond for every few of them.
SCHEMA_KEYS_MAX = 2000


def check_json_schema(schema: dict[str, Any], field_name: str) -> None:
    # Imported here because most processes never see a schema.
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    if _size(schema) > SCHEMA_KEYS_MAX:
        raise ValidationError(f"Has more than {SCHEMA_KEYS_MAX:,} keys and items.", field_name)
    # With no format checker, so that no regular expression of the caller's is compiled.
    meta = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    if error := best_match(meta.iter_errors(json.loads(dump_json(schema)))):
        raise ValidationError(
            f"Not a JSON Schema (draft 2020-12) at {error.json_path}: {error.message[:200]}", field_name
        )


def _size(value: Any) -> int:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sum(1 + _size(child) for child in children)
