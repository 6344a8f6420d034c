"""Twilio's request to create a message, as it is once a form or JSON has been normalised."""

from typing import Any

from marshmallow import ValidationError, fields, validates_schema

from schemas.providers.shape import Shape, require_any
from schemas.providers.values import (
    NOT_BLANK,
    PHONE_PATTERN,
    WEB_URL,
    Flag,
    Items,
    Scalar,
    choice,
    integer,
    iso_time,
    line,
    matching,
    secret,
    text,
)

# The last form is the SID of a SIM card.
_RECIPIENT = matching(
    rf"{PHONE_PATTERN}|[A-Za-z]++:[^\r\n\0]{{1,256}}|[A-Z]{{2}}[0-9a-fA-F]{{32}}",
    "Must be a phone number such as +12025550123, or a channel address such as whatsapp:+12025550123.",
)


def _sid(prefix: str) -> fields.String:
    return text(matching(prefix + "[0-9a-fA-F]{32}", f"Must be {prefix} and 32 hexadecimal digits."))


def _login(prefix: str, **options: Any) -> fields.String:
    return text(matching(prefix + "[0-9A-Za-z]{1,62}", f"Must be {prefix} followed by letters and digits."), **options)


class TwilioCredentials(Shape):
    account_sid = _login("AC", required=True)
    auth_token = secret()
    api_key_sid = _login("SK")
    api_key_secret = secret()
    webhook_shared_key = secret()
    replace_service_callback = fields.Boolean()

    @validates_schema
    def check_login(self, data: dict[str, Any], **_: Any) -> None:
        if bool(data.get("api_key_sid")) != bool(data.get("api_key_secret")):
            raise ValidationError("Give api_key_sid and api_key_secret together.", "api_key_secret")
        require_any(data, "auth_token", "api_key_sid")


class TwilioMessage(Shape):
    To = text(_RECIPIENT, required=True)
    From = line(NOT_BLANK, longest=256)
    FallbackFrom = line(NOT_BLANK, longest=256)
    MessagingServiceSid = _sid("MG")
    Body = text(longest=1600)
    MediaUrl = Items(text(WEB_URL), most=10)
    ContentSid = _sid("HX")
    ContentVariables = fields.Dict(error_messages={"invalid": "Must be a JSON object, or a string that holds one."})
    StatusCallback = text(WEB_URL)
    ApplicationSid = _sid("AP")
    MaxPrice = Scalar("number")
    ProvideFeedback = Flag()
    Attempt = integer(0)
    ValidityPeriod = integer(1, 36_000)
    ForceDelivery = Flag()
    ContentRetention = choice("retain", "discard")
    AddressRetention = choice("retain", "obfuscate")
    SmartEncoded = Flag()
    PersistentAction = Items(text())
    TrafficType = choice("free")
    ShortenUrls = Flag()
    ScheduleType = choice("fixed")
    SendAt = text(iso_time)
    SendAsMms = Flag()
    MessageIntent = line()
    RiskCheck = choice("enable", "disable")

    @validates_schema
    def check_message(self, data: dict[str, Any], **_: Any) -> None:
        require_any(data, "From", "MessagingServiceSid")
        require_any(data, "Body", "MediaUrl", "ContentSid")
