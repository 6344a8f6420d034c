"""Postmark's requests to send one email, with or without a template."""

from typing import Any

from marshmallow import ValidationError, fields, validates_schema

from schemas.limits import MIB
from schemas.providers.addresses import Address, CommaSeparatedAddresses, check_recipient_count
from schemas.providers.shape import Shape, refuse_with_template, require_any
from schemas.providers.values import (
    HEADER_NAME,
    Base64,
    Flag,
    Items,
    Pairs,
    Scalar,
    choice,
    integer,
    line,
    secret,
    text,
)

# Postmark says 5 MB and 10 MB. Only what is over by the most generous reading is refused here.
BODY_BYTES_MAX = 5 * MIB
ATTACHMENTS_BYTES_MAX = 10 * MIB
METADATA_ENTRIES_MAX = 10
METADATA_VALUE_CHARS_MAX = 80


def uses_template(email: dict[str, Any]) -> bool:
    return bool(email.get("TemplateId") or email.get("TemplateAlias"))


def _check_body_size(body: str) -> None:
    if len(body.encode(errors="replace")) > BODY_BYTES_MAX:
        raise ValidationError("Larger than Postmark's limit of 5 MB.")


def _check_metadata_value(value: Any) -> None:
    if len(str(value)) > METADATA_VALUE_CHARS_MAX:
        raise ValidationError(f"Longer than maximum length {METADATA_VALUE_CHARS_MAX}.")


class PostmarkCredentials(Shape):
    server_token = secret(required=True)
    webhook_password = secret()


class PostmarkHeader(Shape):
    Name = text(HEADER_NAME, required=True)
    Value = line(required=True)


class PostmarkAttachment(Shape):
    Name = line(required=True)
    Content = Base64(required=True)
    ContentType = line(required=True)
    ContentID = line()
    ContentLength = integer(0)


class PostmarkEmail(Shape):
    From = Address(required=True)
    To = CommaSeparatedAddresses()
    Cc = CommaSeparatedAddresses()
    Bcc = CommaSeparatedAddresses()
    ReplyTo = CommaSeparatedAddresses()
    Subject = line(longest=2000)
    TextBody = text(_check_body_size)
    HtmlBody = text(_check_body_size)
    TemplateId = integer(0)
    TemplateAlias = line()
    TemplateModel = fields.Dict()
    InlineCss = Flag()
    Tag = line(longest=1000)
    Metadata = Pairs(
        text(longest=20),
        Scalar("string", "number", "boolean", validate=_check_metadata_value),
        most=METADATA_ENTRIES_MAX,
    )
    Headers = Items(fields.Nested(PostmarkHeader))
    Attachments = Items(fields.Nested(PostmarkAttachment))
    TrackOpens = Flag()
    TrackLinks = choice("None", "HtmlAndText", "HtmlOnly", "TextOnly")
    MessageStream = line()

    @validates_schema
    def check_message(self, data: dict[str, Any], **_: Any) -> None:
        check_recipient_count(sum(len(data.get(name) or ()) for name in ("To", "Cc", "Bcc")), "To")
        require_any(data, "TextBody", "HtmlBody", "TemplateId", "TemplateAlias")
        if uses_template(data):
            refuse_with_template(data, "Subject", "TextBody", "HtmlBody")
            if data.get("TemplateModel") is None:
                raise ValidationError("Required with a template; it may be {}.", "TemplateModel")
        if sum(len(attachment["Content"]) for attachment in data.get("Attachments") or ()) > ATTACHMENTS_BYTES_MAX:
            raise ValidationError("Larger in all than Postmark's limit of 10 MB.", "Attachments")
        metadata = data.get("Metadata") or {}
        if len({name.lower() for name in metadata}) < len(metadata):
            raise ValidationError("Two names differ only in case.", "Metadata")
