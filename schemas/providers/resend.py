"""Resend's request to send one email."""

from typing import Any

from marshmallow import ValidationError, fields, validates_schema

from schemas.limits import RECIPIENTS_MAX
from schemas.providers.addresses import Address, check_recipient_count
from schemas.providers.shape import Shape, refuse_with_template, require_any
from schemas.providers.values import (
    HEADER_NAME,
    NOT_BLANK,
    WEB_URL,
    Items,
    Pairs,
    Scalar,
    decode_base64,
    line,
    matching,
    secret,
    text,
)

_TAG = matching(r"[A-Za-z0-9_-]{1,256}", "Must be 1 to 256 ASCII letters, digits, underscores or dashes.")


def _string_or_list_of(json_type: str) -> dict[str, Any]:
    return {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": json_type}}]}


class AddressOrList(fields.Raw):
    addresses = Items(Address(), most=RECIPIENTS_MAX)

    def __init__(self, **options: Any) -> None:
        super().__init__(metadata=_string_or_list_of("string"), **options)

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(value, str):
            return [self.addresses.inner.deserialize(value)] if value else []
        if not isinstance(value, list):
            raise ValidationError("Must be an address or a list of addresses.")
        return self.addresses.deserialize(value)


def _check_file_content(content: Any) -> None:
    match content:
        case str():
            decode_base64(content)
        # The second form is how JavaScript writes a Buffer as JSON.
        case list(values) | {"type": "Buffer", "data": list(values)}:
            if not all(type(value) is int and 0 <= value <= 255 for value in values):
                raise ValidationError("A list must hold byte values, from 0 to 255.")
        case _:
            raise ValidationError("Must be base64 text or a list of byte values.")


class ResendCredentials(Shape):
    api_key = secret(required=True)
    webhook_secret = secret()


class ResendAttachment(Shape):
    content = fields.Raw(validate=_check_file_content, metadata=_string_or_list_of("integer"))
    path = text(WEB_URL)
    filename = line()
    content_type = line()
    content_id = line()
    inline_content_id = line()

    @validates_schema
    def check_source(self, data: dict[str, Any], **_: Any) -> None:
        require_any(data, "content", "path")


class ResendTag(Shape):
    name = text(_TAG, required=True)
    value = text(_TAG, required=True)


class ResendTemplate(Shape):
    id = line(NOT_BLANK, required=True)
    variables = Pairs(text(), Scalar("string", "number"))


class ResendEmail(Shape):
    sender = Address(data_key="from", attribute="from")
    to = AddressOrList(required=True)
    cc = AddressOrList()
    bcc = AddressOrList()
    reply_to = AddressOrList()
    subject = line()
    html = text()
    plain_text = text(data_key="text", attribute="text")
    template = fields.Nested(ResendTemplate)
    headers = Pairs(text(HEADER_NAME), line())
    attachments = Items(fields.Nested(ResendAttachment))
    tags = Items(fields.Nested(ResendTag))
    # Resend also reads phrases such as "in 1 hour".
    scheduled_at = line()
    topic_id = line()

    @validates_schema
    def check_message(self, data: dict[str, Any], **_: Any) -> None:
        check_recipient_count(sum(len(data.get(name) or ()) for name in ("to", "cc", "bcc")), "to")
        require_any(data, "text", "html", "template")
        if data.get("template"):
            refuse_with_template(data, "text", "html")
        elif missing := [name for name in ("from", "subject") if data.get(name) is None]:
            raise ValidationError({name: ["Required unless a template supplies it."] for name in missing})
