"""Fields that coerce nothing, since a request is forwarded as its caller wrote it."""

import re
from base64 import b64decode
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

from marshmallow import ValidationError, fields
from marshmallow.validate import Length, OneOf, Range

Check = Callable[[str], None]


def matching(pattern: str, cause: str) -> Check:
    fits = re.compile(pattern).fullmatch

    def check(text: str) -> None:
        if not fits(text):
            raise ValidationError(cause)

    return check


ONE_LINE = matching(r"[^\r\n\0]*+", "Must not hold a line break (CR or LF) or NUL.")
NOT_BLANK = matching(r"(?s)\s*+.+", "Must not be blank.")
WEB_URL = matching(r"(?i)https?://[^\r\n\0]+", "Must be an http or https URL.")
HEADER_NAME = matching(r"[!-9;-~]+", "A header name is printable ASCII, with no colon, space or line break.")
# SMS providers take national formats and short codes as well as E.164.
PHONE_PATTERN = r"[+ (]*+[0-9][0-9 ().-]{0,30}"


def text(*checks: Check, longest: int | None = None, **options: Any) -> fields.String:
    return fields.String(validate=[*checks, Length(max=longest)] if longest else checks, **options)


def line(*checks: Check, **options: Any) -> fields.String:
    return text(ONE_LINE, *checks, **options)


def choice(*choices: str) -> fields.String:
    return fields.String(validate=OneOf(choices))


def integer(lowest: int, highest: int | None = None) -> fields.Integer:
    return fields.Integer(strict=True, validate=Range(lowest, highest))


def secret(**options: Any) -> fields.String:
    """A credential that is safe in an HTTP header."""
    return text(matching(r"[!-~]+", "Must be printable ASCII, with no space or line break."), longest=8192, **options)


def refused(cause: str) -> fields.Raw:
    """A field that the provider has and the gateway does not pass on."""

    def check(_: Any) -> None:
        raise ValidationError(cause)

    return fields.Raw(validate=check, metadata={"description": f"Refused. {cause}"})


def iso_time(text: str) -> None:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise ValidationError("Must be an ISO 8601 time. In a form, write + as %2B.") from None


def decode_base64(text: str) -> bytes:
    try:
        return b64decode(text.encode("ascii").translate(None, b" \t\r\n"), validate=True)
    except ValueError:
        raise ValidationError("Not valid base64 (the standard alphabet, with padding).") from None


class Base64(fields.String):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        return decode_base64(super()._deserialize(value, *args, **kwargs))


class Flag(fields.Boolean):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> bool:
        if not isinstance(value, bool):
            raise ValidationError("Must be true or false.")
        return value


class Scalar(fields.Raw):
    """A value of any one of the named JSON types."""

    def __init__(self, *json_types: str, **options: Any) -> None:
        super().__init__(metadata={"anyOf": [{"type": name} for name in json_types]}, **options)
        self.json_types = json_types

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if {str: "string", bool: "boolean", int: "number", Decimal: "number"}.get(type(value)) not in self.json_types:
            raise ValidationError(f"Must be a {' or a '.join(self.json_types)}.")
        return value


class Items(fields.List[Any]):
    """A list that is measured before it is read, and read only as far as its first bad item."""

    def __init__(self, item: "fields.Field[Any]", most: int | None = None, **options: Any) -> None:
        super().__init__(item, **options)
        self.most = most

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[Any]:
        if not isinstance(value, list):
            raise ValidationError("Must be a list.")
        _check_count(len(value), self.most)
        return [_load_member(self.inner, item, index) for index, item in enumerate(value)]


class Pairs(fields.Dict):
    """An object whose names are the caller's own, read in the same way as `Items`."""

    def __init__(self, names: fields.String, values: "fields.Field[Any]", most: int | None = None) -> None:
        super().__init__(names, values)
        self.names, self.values, self.most = names, values, most

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise ValidationError("Must be an object.")
        _check_count(len(value), self.most)
        for name in value:
            try:
                self.names.deserialize(name)
            except ValidationError as error:
                raise ValidationError({name: [f"Not a valid name. {cause}" for cause in error.messages]}) from None
        return {name: _load_member(self.values, member, name) for name, member in value.items()}


def _check_count(count: int, most: int | None) -> None:
    if most is not None and count > most:
        raise ValidationError(f"Holds {count} entries; the limit is {most}.")


def _load_member(field: "fields.Field[Any]", value: Any, position: int | str) -> Any:
    try:
        return field.deserialize(value)
    except ValidationError as error:
        raise ValidationError({position: error.messages}) from None
