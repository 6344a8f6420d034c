"""The agent API's request bodies and query strings. Unknown fields are ignored, as existing clients expect."""

import re
from base64 import b64decode
from contextlib import suppress
from typing import Any

from marshmallow import EXCLUDE, Schema, ValidationError, fields, post_load, validate, validates_schema

from schemas.accounts import WEBHOOK_URL_RULE, is_webhook_url
from schemas.documents import dump_json
from schemas.errors import invalid_field
from schemas.json_schemas import check_json_schema
from schemas.providers.addresses import read_address

CHANNELS = ("email", "sms", "slack", "discord", "web", "other")
SOURCES = ("github", "stripe", "standard_webhooks")
TIMELINE_WAIT_SECONDS_MAX = 30
TASK_WAIT_SECONDS_MAX = 1350
# A page holds up to a hundred agents or tasks.
LONG_TEXT_CHARS_MAX = 100_000


def plain_address(channel: str, text: str) -> str | None:
    """An address as it is stored and compared; None if it is not one."""
    if channel == "sms":
        number = re.sub(r"[\s().-]", "", text)
        return number if re.fullmatch(r"\+?[0-9]{3,15}", number) else None
    with suppress(ValidationError):
        # Quoted text is emptied in reading, so two such addresses could not be told apart.
        if '"' not in (address := read_address(text.strip())) and address.isprintable():
            return address.lower()
    return None


def check_source(webhook: dict[str, Any]) -> dict[str, Any]:
    """An inbound webhook's fields as they will be stored, since a change may give only some."""
    source, secret = webhook.get("source"), webhook.get("signing_secret")
    if (source is None) != (secret is None):
        raise invalid_field("source" if secret else "signing_secret", "A source and its signing secret go together.")
    if source == "standard_webhooks":
        try:
            b64decode(str(secret).removeprefix("whsec_") + "==", validate=False)[0]
        except (ValueError, IndexError):
            raise invalid_field("signing_secret", "A Standard Webhooks secret is whsec_ and then base64.") from None
    named = [name for name in ("source", "event_id_header", "event_id_field") if webhook.get(name)]
    if len(named) > 1:
        raise invalid_field(
            named[1], f"Cannot be combined with {named[0]}, which already says where the event's id is."
        )
    return webhook


class _Line(fields.String):
    def __init__(self, longest: int, **options: Any) -> None:
        visible = validate.Regexp(r"[^\x00-\x1f\x7f]+\Z", error="Must not be blank, or hold a control character.")
        super().__init__(validate=[validate.Length(max=longest), visible], **options)

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        return super()._deserialize(value, *args, **kwargs).strip()


class _Id(fields.UUID):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        return str(super()._deserialize(value if isinstance(value, str) else "", *args, **kwargs))


class _Whole(fields.Integer):
    """Takes "7" and 7.0, and does not round 7.5."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> int:
        if not (found := re.fullmatch(r"(-?[0-9]{1,18})(\.0*)?", str(value).strip())):
            raise ValidationError("Must be a whole number.")
        return int(found[1])


def _whole(least: int, most: int | None = None, **options: Any) -> _Whole:
    return _Whole(validate=validate.Range(least, most), **options)


def _refused(cause: str) -> fields.Raw:
    """Ignoring it would leave the caller believing that it had taken effect."""

    def refuse(value: Any) -> None:
        if value:
            raise ValidationError(cause)

    return fields.Raw(allow_none=True, validate=refuse, load_only=True, metadata={"description": cause})


def _check_url(url: str) -> None:
    if len(url) > 2048 or not is_webhook_url(url):
        raise ValidationError(WEBHOOK_URL_RULE)


def _check_size(document: Any) -> None:
    if len(dump_json(document)) > LONG_TEXT_CHARS_MAX:
        raise ValidationError(f"Larger than {LONG_TEXT_CHARS_MAX:,} bytes.")


class Lenient(Schema):
    class Meta:
        unknown = EXCLUDE


class PageSchema(Lenient):
    page = _whole(1, 10**9, load_default=1)
    page_size = _whole(1, load_default=10)


class AgentSchema(Lenient):
    name = _Line(255)
    charter = fields.String(validate=validate.Length(max=LONG_TEXT_CHARS_MAX))
    is_active = fields.Boolean()
    whitelist_policy = fields.String(validate=validate.OneOf(("default", "manual")))
    addresses = fields.Dict(fields.String(validate=validate.OneOf(("email", "sms"))), _Line(512))
    schedule = _refused("Schedules are not supported.")

    @post_load
    def _plain(self, agent: dict[str, Any], **_: Any) -> dict[str, Any]:
        agent.pop("schedule", None)
        for channel, text in agent.get("addresses", {}).items():
            if (address := plain_address(channel, text)) is None:
                raise ValidationError({"addresses": {channel: [f"Not an address for {channel}."]}})
            agent["addresses"][channel] = address
        return agent


class BrowserAgentSchema(Lenient):
    name = _Line(255, required=True)


class TaskChangeSchema(Lenient):
    agent = _Id(allow_none=True)
    prompt = fields.Raw(allow_none=True, validate=_check_size, metadata={"description": "Text, or a JSON object."})
    requires_vision = fields.Boolean()
    output_schema = fields.Dict(allow_none=True, validate=_check_size)
    webhook = fields.String(allow_none=True, validate=_check_url)
    secrets = fields.Dict(
        fields.String(), fields.Dict(fields.String(), fields.String()), allow_none=True, validate=_check_size
    )

    @validates_schema
    def _check_content(self, task: dict[str, Any], **_: Any) -> None:
        if not isinstance(task.get("prompt"), str | dict | None):
            raise ValidationError("Must be text or an object.", "prompt")
        if task.get("output_schema") is not None:
            check_json_schema(task["output_schema"], "output_schema")


class TaskSchema(TaskChangeSchema):
    wait = _whole(0, TASK_WAIT_SECONDS_MAX, allow_none=True)


class MessageSchema(Lenient):
    channel = fields.String(required=True, validate=validate.OneOf(CHANNELS))
    sender = _Line(512, required=True)
    body = fields.String(required=True, validate=validate.Regexp(r"\s*\S", error="Must not be blank."))
    recipient = fields.String(allow_none=True, validate=validate.Length(max=512))
    subject = fields.String(allow_none=True, validate=validate.Length(max=512))
    metadata = fields.Dict(allow_none=True)
    attachments = _refused("Attachments are not supported.")

    @validates_schema
    def _only_email_has_a_subject(self, message: dict[str, Any], **_: Any) -> None:
        if message.get("subject") and message["channel"] != "email":
            raise ValidationError("Only an email has a subject.", "subject")


class TimelineQuerySchema(Lenient):
    direction = fields.String(validate=validate.OneOf(("initial", "older", "newer")))
    cursor = fields.String(
        validate=validate.Regexp(r"([0-9]{1,18}:[a-z]+:[0-9a-f-]{36})?\Z", error="Not a timeline cursor.")
    )
    limit = _Whole(load_default=40)
    wait = fields.Float(load_default=0, validate=validate.Range(0, TIMELINE_WAIT_SECONDS_MAX))


class ContactSchema(Lenient):
    channel = fields.String(required=True, validate=validate.OneOf(("email", "sms")))
    address = _Line(512, required=True)
    allow_inbound = fields.Boolean()
    is_active = fields.Boolean()


class WebhookSchema(Lenient):
    name = _Line(128, required=True)
    url = fields.String(required=True, validate=_check_url)


class InboundWebhookSchema(Lenient):
    name = _Line(128, required=True)
    is_active = fields.Boolean()
    source = fields.String(allow_none=True, validate=validate.OneOf(SOURCES))
    signing_secret = _Line(1024, allow_none=True)
    event_id_header = fields.String(
        allow_none=True, validate=validate.Regexp(r"[A-Za-z0-9-]{1,100}\Z", error="Not a header name.")
    )
    event_id_field = _Line(255, allow_none=True, metadata={"description": "A path such as event.id."})


class LinkChangeSchema(Lenient):
    is_enabled = fields.Boolean()
    messages_per_window = _whole(1, 500)
    window_hours = _whole(1, 168)


class LinkSchema(LinkChangeSchema):
    peer_agent_id = _Id(required=True)
