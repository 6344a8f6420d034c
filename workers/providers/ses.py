"""Amazon SES v2: SendEmail, always from the operator's sender."""

from base64 import b64encode
from typing import ClassVar

from marshmallow import ValidationError

from schemas.accounts import Account
from schemas.messages import Request
from schemas.providers.addresses import read_address
from schemas.providers.mime import RawMessage
from schemas.providers.ses import SENDER_IS_FIXED, SesCredentials, SesEmail
from schemas.providers.values import decode_base64
from workers.providers.aws_api import AwsApiProvider, with_configuration_set
from workers.providers.aws_signing import origin, sign
from workers.providers.base import Payload
from workers.providers.json_api import post_json
from workers.providers.stamps import Entry, StampField, refuse_imitation

# SES publishes no limit for a message's tags. This is AWS's usual one.
TAGS = StampField("EmailTags", 50, ("Name", "Value"))


class Ses(AwsApiProvider):
    name = "ses"
    title = "Amazon SES"
    kind = "email"
    route = "/send/ses"
    request_schema = SesEmail()
    credentials_schema = SesCredentials()
    example: ClassVar[Payload] = {
        "Destination": {"ToAddresses": ["ada@example.com"]},
        "Content": {"Simple": {"Subject": {"Data": "Your receipt"}, "Body": {"Text": {"Data": "Thank you."}}}},
    }
    content_type = "application/json"

    def validate(self, payload: Payload, account: Account | None) -> None:
        email = self.request_schema.load(payload)
        TAGS.check(payload)
        refuse_imitation(_header_tags(payload), "Content")
        if account is None:
            return
        sender = account.credentials["sender"]
        if email.get("FromEmailAddress") and not _same_address(payload["FromEmailAddress"], sender):
            raise ValidationError(f"Not the configured sender; leave it out. {SENDER_IS_FIXED}", "FromEmailAddress")
        raw = email["Content"].get("Raw")
        if raw and not all(_same_address(claimed, sender) for claimed in raw["Data"].values("from")):
            cause = f"The From header is not the configured sender; leave it out. {SENDER_IS_FIXED}"
            raise ValidationError({"Content": {"Raw": {"Data": [cause]}}})

    def build(self, payload: Payload, account: Account, operation_id: str) -> Request:
        # The sender is written over whatever the request named, so a display name cannot be chosen either.
        sender = account.credentials["sender"]
        content = {kind: _prepare(kind, parts, sender) for kind, parts in payload["Content"].items() if parts}
        email = payload | {"FromEmailAddress": sender, "Content": content}
        # A parameter would override the message's header for the same thing.
        if not _header_tags(payload):
            email = TAGS.stamp(email, operation_id)
        # A tenant may use only the configuration sets that are associated with it.
        if not (_headers(payload, "x-ses-configuration-set") or payload.get("TenantName")):
            email = with_configuration_set(email, account)
        request = post_json(f"{origin(account, 'email')}/v2/email/outbound-emails", email, {})
        return sign(request, "ses", account.credentials)


def _header_tags(payload: Payload) -> list[Entry]:
    """The tags that a message sets by header. SES reads them only when EmailTags has none."""
    lists = [] if payload.get(TAGS.name) else _headers(payload, "x-ses-message-tags")
    return [tag.partition("=")[::2] for listed in lists for tag in listed.split(",")]


def _headers(payload: Payload, name: str) -> list[str]:
    [(kind, parts)] = ((kind, parts) for kind, parts in payload["Content"].items() if parts)
    if kind == "Raw":
        return RawMessage.parse(decode_base64(parts["Data"])).values(name)
    return [header["Value"] for header in parts.get("Headers") or () if header["Name"].lower() == name]


def _same_address(claimed: str, sender: str) -> bool:
    try:
        return read_address(claimed).lower() == read_address(sender).lower()
    except ValidationError:
        return False


def _prepare(kind: str, parts: Payload, sender: str) -> Payload:
    if kind == "Raw":
        return {"Data": b64encode(RawMessage.parse(decode_base64(parts["Data"])).sent_by(sender)).decode()}
    if not parts.get("Attachments"):
        return parts
    # AWS's own clients never wrap base64, so SES is not relied on to read it wrapped.
    unwrapped = [file | {"RawContent": "".join(file["RawContent"].split())} for file in parts["Attachments"]]
    return parts | {"Attachments": unwrapped}
