"""Telnyx's request to send a message."""

from typing import Any

from marshmallow import ValidationError, fields, validates_schema

from schemas.providers.shape import Shape, require_any
from schemas.providers.values import (
    PHONE_PATTERN,
    WEB_URL,
    Flag,
    Items,
    choice,
    iso_time,
    line,
    matching,
    secret,
    text,
)

# Ten segments of GSM-7. Other alphabets fit less, but Telnyx may transliterate them first.
SMS_CHARS_MAX = 1530


class TelnyxCredentials(Shape):
    api_key = secret(required=True)
    public_key = text(matching(r"[A-Za-z0-9+/]{43}=", "Must be 32 bytes in base64, as Telnyx's portal shows it."))
    replace_profile_webhook = fields.Boolean()


class TelnyxMessage(Shape):
    to = text(matching(PHONE_PATTERN, "Must be a phone number such as +12025550123, or a short code."), required=True)
    sender = line(longest=256, data_key="from", attribute="from")
    messaging_profile_id = line()
    plain_text = text(data_key="text", attribute="text")
    media_urls = Items(text(WEB_URL), most=10)
    subject = line()
    type = choice("SMS", "MMS")
    encoding = choice("auto", "gsm7", "ucs2")
    send_at = text(iso_time)
    auto_detect = Flag()
    webhook_url = text(WEB_URL)
    webhook_failover_url = text(WEB_URL)
    use_profile_webhooks = Flag()

    @validates_schema
    def check_message(self, data: dict[str, Any], **_: Any) -> None:
        require_any(data, "from", "messaging_profile_id")
        require_any(data, "text", "media_urls")
        if not is_mms(data) and len(data["text"]) > SMS_CHARS_MAX:
            raise ValidationError(f"Longer than the {SMS_CHARS_MAX} characters that fit in ten SMS segments.", "text")


def is_mms(message: dict[str, Any]) -> bool:
    return bool(message.get("media_urls")) or message.get("type") == "MMS"
