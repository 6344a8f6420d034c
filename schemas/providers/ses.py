"""The SES v2 SendEmail request, less everything that could choose a sender other than the operator's."""

import re
from email.utils import formataddr, parseaddr
from typing import Any

from marshmallow import ValidationError, fields, validates_schema

from schemas.limits import RECIPIENTS_MAX
from schemas.providers.addresses import Address, check_recipient_count, read_address, split_mailboxes
from schemas.providers.aws import AwsSendCredentials
from schemas.providers.mime import RawMessage
from schemas.providers.shape import Shape, require_any
from schemas.providers.values import HEADER_NAME, NOT_BLANK, Base64, Items, choice, line, matching, refused, text

SENDER_IS_FIXED = "The operator sets the SES sender, and a request cannot change it."

_SENDER_HEADER = re.compile(r"from|sender|return-path|resent-.*|x-ses-.*-arn", re.IGNORECASE)
# Wider than the reference says: SES's own tags, such as ses:feedback-id-a, hold a colon.
_TAG = matching(r"[A-Za-z0-9_.@:-]{1,256}", "Must be 1 to 256 ASCII letters, digits, underscores or dashes.")


class Sender(fields.String):
    """The operator's mailbox, in the 7-bit form that SES requires."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        mailbox = super()._deserialize(value, *args, **kwargs)
        if len(mailbox) > 200 or not mailbox.isprintable():
            raise ValidationError("Must be one line of at most 200 printable characters.")
        address = read_address(mailbox)
        if not address.isascii():
            raise ValidationError("SES takes ASCII addresses only. Write the domain in Punycode.")
        name, parsed_address = parseaddr(mailbox)
        if parsed_address != address:
            raise ValidationError('Put the display name in quotes: "Shop, Inc." <shop@example.com>.')
        return formataddr((name, address))


class SesCredentials(AwsSendCredentials):
    sender = Sender(required=True)


def _check_not_sender_header(name: str) -> None:
    if _SENDER_HEADER.fullmatch(name):
        raise ValidationError(f"The {name[:40]} header is not allowed. {SENDER_IS_FIXED}")


class Mime(Base64):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        message = RawMessage.parse(super()._deserialize(value, *args, **kwargs))
        for name, _ in message.headers:
            if name != "from":
                _check_not_sender_header(name)
        if len(message.values("from")) > 1:
            raise ValidationError("The message has more than one From header.")
        return message


class SesText(Shape):
    Data = text(required=True)
    Charset = line()


class SesSubject(SesText):
    Data = line(required=True)


class SesBody(Shape):
    Text = fields.Nested(SesText)
    Html = fields.Nested(SesText)

    @validates_schema
    def check_content(self, data: dict[str, Any], **_: Any) -> None:
        require_any(data, "Text", "Html")


class SesHeader(Shape):
    Name = text(HEADER_NAME, _check_not_sender_header, longest=126, required=True)
    Value = text(matching(r"[ -~]+", "Must be printable ASCII, with no line break."), longest=995, required=True)

    @validates_schema
    def check_length(self, data: dict[str, Any], **_: Any) -> None:
        if len(data["Name"]) + len(data["Value"]) > 996:
            raise ValidationError("Name and Value together are longer than 996 characters.", "Value")


class SesAttachment(Shape):
    RawContent = Base64(required=True)
    FileName = line(longest=255, required=True)
    ContentDisposition = choice("ATTACHMENT", "INLINE")
    ContentDescription = line(longest=1000)
    ContentId = line(NOT_BLANK, longest=78)
    ContentTransferEncoding = choice("BASE64", "QUOTED_PRINTABLE", "SEVEN_BIT")
    ContentType = line(NOT_BLANK, longest=78)


class SesComposed(Shape):
    Headers = Items(fields.Nested(SesHeader), most=15)
    Attachments = Items(fields.Nested(SesAttachment))


class SesSimple(SesComposed):
    Subject = fields.Nested(SesSubject, required=True)
    Body = fields.Nested(SesBody, required=True)


class SesTemplateContent(Shape):
    Subject = line()
    Text = text()
    Html = text()


class SesTemplate(SesComposed):
    TemplateName = line(NOT_BLANK)
    TemplateArn = line(NOT_BLANK)
    TemplateContent = fields.Nested(SesTemplateContent)
    TemplateData = text(longest=262_144, error_messages={"invalid": "Must be a string that holds JSON."})

    @validates_schema
    def check_source(self, data: dict[str, Any], **_: Any) -> None:
        require_any(data, "TemplateName", "TemplateArn", "TemplateContent")


class SesRaw(Shape):
    Data = Mime(required=True)


class SesContent(Shape):
    Simple = fields.Nested(SesSimple)
    Raw = fields.Nested(SesRaw)
    Template = fields.Nested(SesTemplate)

    @validates_schema
    def check_one_kind(self, data: dict[str, Any], **_: Any) -> None:
        if sum(kind is not None for kind in data.values()) != 1:
            raise ValidationError("Give exactly one of Simple, Raw and Template.")


class SesDestination(Shape):
    ToAddresses = Items(Address(), most=RECIPIENTS_MAX)
    CcAddresses = Items(Address(), most=RECIPIENTS_MAX)
    BccAddresses = Items(Address(), most=RECIPIENTS_MAX)


class SesTag(Shape):
    Name = text(_TAG, required=True)
    Value = text(_TAG, required=True)


class SesListManagement(Shape):
    ContactListName = line(required=True)
    TopicName = line()


class SesTracking(Shape):
    OpenTrackingEnabled = choice("ENABLED", "DISABLED")
    ClickTrackingEnabled = choice("ENABLED", "DISABLED")


class SesOverrides(Shape):
    Tracking = fields.Nested(SesTracking)


class SesEmail(Shape):
    FromEmailAddress = Address()
    FromEmailAddressIdentityArn = refused(SENDER_IS_FIXED)
    Destination = fields.Nested(SesDestination)
    ReplyToAddresses = Items(Address())
    FeedbackForwardingEmailAddress = Address()
    FeedbackForwardingEmailAddressIdentityArn = refused(SENDER_IS_FIXED)
    Content = fields.Nested(SesContent, required=True)
    EmailTags = Items(fields.Nested(SesTag))
    ConfigurationSetName = line()
    # These endpoints have hosts of their own and need SigV4A signatures.
    EndpointId = refused("Multi-region endpoints are not supported; mail goes through the operator's region.")
    TenantName = line(NOT_BLANK)
    ListManagementOptions = fields.Nested(SesListManagement)
    ConfigurationOverrides = fields.Nested(SesOverrides)

    @validates_schema
    def check_recipients(self, data: dict[str, Any], **_: Any) -> None:
        count = sum(len(addresses or ()) for addresses in (data.get("Destination") or {}).values())
        if not count and (raw := data["Content"].get("Raw")):
            lists = raw["Data"].values("to", "cc", "bcc")
            count = sum("@" in mailbox for listed in lists for mailbox in split_mailboxes(listed))
        check_recipient_count(count, "Destination")
