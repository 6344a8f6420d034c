"""The base of every provider schema, and the rules that span several fields."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import Any

from marshmallow import Schema, ValidationError, fields, pre_load

from schemas.errors import FIELD_NAME_CHARS_MAX, FIELDS_REPORTED_MAX


class Shape(Schema):
    """Takes null for any optional field, and answers an unknown field with the likely spelling."""

    def on_bind_field(self, field_name: str, field_obj: "fields.Field[Any]") -> None:
        field_obj.allow_none = not field_obj.required

    @pre_load
    def refuse_unknown_fields(self, data: Any, **_: Any) -> Any:
        if isinstance(data, Mapping):
            known = {field.data_key or name for name, field in self.load_fields.items()}
            if not known.issuperset(data):
                unknown = islice((name for name in data if name not in known), FIELDS_REPORTED_MAX)
                raise ValidationError({name: [_describe_unknown(name, known)] for name in unknown})
        return data


def require_any(data: Mapping[str, Any], *names: str) -> None:
    """Refuse, under the first name, when all of these fields are absent or empty."""
    if not any(map(data.get, names)):
        raise ValidationError(f"Give {', '.join(names[:-1])} or {names[-1]}.", names[0])


def refuse_with_template(data: Mapping[str, Any], *names: str) -> None:
    if given := [name for name in names if data.get(name)]:
        raise ValidationError({name: ["Cannot be combined with a template."] for name in given})


def _describe_unknown(name: str, known: Iterable[str]) -> str:
    spellings = {spelling.lower(): spelling for spelling in known}
    matches = get_close_matches(name[:FIELD_NAME_CHARS_MAX].lower(), spellings, n=1, cutoff=0.7)
    return f"Unknown field. Did you mean {spellings[matches[0]]}?" if matches else "Unknown field."
