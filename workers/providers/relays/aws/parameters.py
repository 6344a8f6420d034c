"""Turns a caller's JSON into the values that botocore serializes, or names the parameter that is wrong."""

import math
import re
from base64 import b64decode
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from botocore.model import OperationModel, Shape, StructureShape
from botocore.utils import is_json_value_header
from botocore.validate import ParamValidator

from schemas.documents import parse_json
from schemas.errors import ApiError, invalid_field
from schemas.times import parse_time

# For a token whose model sets no limit.
TOKEN_CHARS_MAX = 4096
REPORT_CHARS_MAX = 1000

_NO_PARAMETERS = StructureShape("None", {"type": "structure", "members": {}})
_EPOCH = datetime.fromtimestamp(0, UTC)
_NUMBER = (int, Decimal)
_JSON_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "structure": ((dict,), "an object"),
    "map": ((dict,), "an object"),
    "list": ((list,), "an array"),
    "string": ((str,), "a string"),
    "blob": ((str,), "a string of base64"),
    "boolean": ((bool,), "true or false"),
    "integer": ((int,), "a whole number"),
    "long": ((int,), "a whole number"),
    "float": (_NUMBER, "a number"),
    "double": (_NUMBER, "a number"),
    "timestamp": ((str, *_NUMBER), "a time, as text or Unix seconds"),
}


def read_parameters(operation: OperationModel, body: bytes) -> dict[str, Any]:
    shape = operation.input_shape or _NO_PARAMETERS
    parameters: dict[str, Any] = _convert(shape, parse_json(body) if body else {}, "")
    # What is left to find is a minimum that is not met, or a union with other than one member.
    errors = ParamValidator().validate(parameters, shape)
    if errors.has_errors():
        raise ApiError("invalid_request", errors.generate_report()[:REPORT_CHARS_MAX])
    return parameters


def _convert(shape: Shape, value: Any, name: str) -> Any:
    kind = shape.type_name
    if is_json_value_header(shape) or (kind == "structure" and shape.is_document_type):
        return _free_form(value, name)
    types, wanted = _JSON_TYPES[kind]
    if type(value) not in types:
        raise invalid_field(name or "body", f"Must be {wanted}.")
    match kind:
        case "structure":
            return _structure(shape, value, f"{name}." if name else "")
        case "map":
            return {key: _convert(shape.value, each, f"{name}.{key}") for key, each in value.items()}
        case "list":
            return [_convert(shape.member, each, f"{name}.{index}") for index, each in enumerate(value)]
        case "blob":
            return _blob(value, name)
        case "timestamp":
            return _timestamp(value, name)
        case "float" | "double":
            return _float(Decimal(value), name)
        case "integer" | "long" if not -(2**63) <= value < 2**63:
            raise invalid_field(name, "Must fit in 64 bits.")
        case "string" if shape.metadata.get("idempotencyToken"):
            _check_token(shape, value, name)
    return value


def _structure(shape: StructureShape, given: dict[str, Any], prefix: str) -> dict[str, Any]:
    for member in given:
        if member not in shape.members:
            raise invalid_field(prefix + member, f"Unknown parameter. Known: {', '.join(shape.members) or 'none'}.")
    for member in shape.required_members:
        if member in given:
            continue
        if shape.members[member].metadata.get("idempotencyToken"):
            raise invalid_field(prefix + member, "Required. The gateway never invents one.", "idempotency_key_required")
        raise invalid_field(prefix + member, "Required.")
    return {member: _convert(shape.members[member], each, prefix + member) for member, each in given.items()}


def _check_token(shape: Shape, token: str, name: str) -> None:
    shortest, longest = max(shape.metadata.get("min", 1), 1), shape.metadata.get("max", TOKEN_CHARS_MAX)
    if not (shortest <= len(token) <= longest and token.strip() and token.isprintable()):
        raise invalid_field(name, f"Must be {shortest} to {longest} printable characters.", "invalid_idempotency_key")
    # The patterns are Java's. AWS is left to apply the few that Python cannot read.
    with suppress(re.error):
        if (pattern := shape.metadata.get("pattern")) and not re.fullmatch(pattern, token):
            raise invalid_field(name, f"Must match {pattern}", "invalid_idempotency_key")


def _free_form(value: Any, name: str) -> Any:
    if type(value) is dict:
        return {key: _free_form(each, name) for key, each in value.items()}
    if type(value) is list:
        return [_free_form(each, name) for each in value]
    return _float(value, name) if type(value) is Decimal else value


def _float(value: Decimal, name: str) -> float:
    if math.isinf(number := float(value)):
        raise invalid_field(name, "Too large for a floating-point number.")
    return number


def _blob(text: str, name: str) -> bytes:
    try:
        return b64decode(text, validate=True)
    except ValueError:
        raise invalid_field(name, "Must be standard base64, with padding.") from None


def _timestamp(value: str | int | Decimal, name: str) -> datetime:
    try:
        return _EPOCH + timedelta(milliseconds=parse_time(name, str(value)))
    except OverflowError:
        raise invalid_field(name, "The time is out of range.") from None
