"""Filters and rulings, as both the command line and the HTTP API take them."""

from typing import Any

from marshmallow import Schema, ValidationError, fields, pre_load, validate, validates_schema

from schemas.gateway import STATES, OperationSchema, check_id
from schemas.names import NAME
from schemas.times import parse_time

RULINGS_PER_REQUEST_MAX = 500
PROVIDERS = (
    "ses",
    "postmark",
    "resend",
    "twilio",
    "telnyx",
    "aws",
    "stripe",
    "square",
    "paypal",
    "cloudflare",
    "relay:aws",
)
VERDICTS = ("sent", "not-sent")


class _Time(fields.String):
    def _deserialize(self, value: Any, attr: str | None, *args: Any, **kwargs: Any) -> Any:
        return parse_time(str(attr), super()._deserialize(value, attr, *args, **kwargs))


def _text(longest: int, **options: Any) -> fields.String:
    return fields.String(
        validate=[validate.Length(max=longest), validate.Regexp(r"\s*\S", error="Must not be blank.")], **options
    )


class FilterSchema(Schema):
    provider = fields.String(
        validate=validate.Regexp(
            rf"({'|'.join(PROVIDERS)}|(guard|secret|db):{NAME})\Z",
            error=f"Must be {', '.join(PROVIDERS)} or guard:NAME.",
        )
    )
    state = fields.String(validate=validate.OneOf(STATES))
    since = _Time(metadata={"description": "Accepted at or after this time."})
    until = _Time()
    unknown_before = _Time(metadata={"description": "Last became unknown no later than this."})
    recipient = _text(320)
    label = _text(255)
    message_id = _text(128)
    contradicted = fields.Boolean()


class ListQuerySchema(FilterSchema):
    limit = fields.Integer(load_default=50, validate=validate.Range(1, RULINGS_PER_REQUEST_MAX))
    before = fields.String(load_default=None, validate=check_id, metadata={"description": "A previous page's `next`."})


class OperationPageSchema(Schema):
    operations = fields.List(fields.Nested(OperationSchema), required=True)
    next = fields.String(required=True, allow_none=True)


class RulingSchema(Schema):
    verdict = fields.String(data_key="as", required=True, validate=validate.OneOf(VERDICTS))
    reason = _text(1000, required=True)
    worker_is_dead = fields.Boolean(load_default=False, truthy={True}, falsy={False})


def _attempt() -> fields.Integer:
    return fields.Integer(required=True, strict=True, validate=validate.Range(1, 2**31 - 1))


class OneRulingSchema(RulingSchema):
    attempt = _attempt()
    message_id = fields.String(validate=validate.Regexp(r"[!-~]{1,128}\Z", error="Not a message id."))

    @validates_schema
    def only_a_sent_message_has_an_id(self, ruling: dict[str, Any], **_: Any) -> None:
        if "message_id" in ruling and ruling["verdict"] != "sent":
            raise ValidationError("Only a message that was sent has one.", "message_id")


class ExaminedSchema(Schema):
    operation_id = fields.String(required=True, validate=check_id)
    attempt = _attempt()


class ManyRulingsSchema(RulingSchema):
    operations = fields.List(fields.Nested(ExaminedSchema), required=True)

    @pre_load
    def refuse_too_many(self, body: dict[str, Any], **_: Any) -> dict[str, Any]:
        if isinstance(body.get("operations"), list) and not 0 < len(body["operations"]) <= RULINGS_PER_REQUEST_MAX:
            raise ValidationError(f"Give 1 to {RULINGS_PER_REQUEST_MAX}.", "operations")
        return body
