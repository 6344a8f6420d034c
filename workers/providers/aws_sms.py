"""AWS End User Messaging: SendTextMessage."""

from typing import ClassVar

from schemas.accounts import Account
from schemas.messages import Request
from schemas.providers.aws import CONTEXT_ENTRIES_MAX, AwsSendCredentials, AwsTextMessage
from workers.providers.aws_api import AwsApiProvider, with_configuration_set
from workers.providers.aws_signing import origin, sign
from workers.providers.base import Payload
from workers.providers.json_api import post_json
from workers.providers.stamps import StampField

CONTEXT = StampField("Context", CONTEXT_ENTRIES_MAX)


class AwsSms(AwsApiProvider):
    name = "aws"
    title = "AWS End User Messaging"
    kind = "sms"
    route = "/aws/sms/send"
    request_schema = AwsTextMessage()
    credentials_schema = AwsSendCredentials()
    example: ClassVar[Payload] = {"DestinationPhoneNumber": "+12025550123", "MessageBody": "Your order has shipped."}
    content_type = "application/x-amz-json-1.0"

    def validate(self, payload: Payload, account: Account | None) -> None:
        super().validate(payload, account)
        CONTEXT.check(payload)

    def build(self, payload: Payload, account: Account, operation_id: str) -> Request:
        message = with_configuration_set(CONTEXT.stamp(payload, operation_id), account)
        return action(account, "SendTextMessage", message)


def action(account: Account, name: str, parameters: Payload) -> Request:
    headers = {"Content-Type": AwsSms.content_type, "X-Amz-Target": f"PinpointSMSVoiceV2.{name}"}
    return sign(post_json(f"{origin(account, 'sms-voice')}/", parameters, headers), "sms-voice", account.credentials)
