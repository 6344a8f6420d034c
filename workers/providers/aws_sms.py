"""AWS End User Messaging: SendTextMessage."""

from typing import ClassVar

from schemas.accounts import Account
from schemas.messages import Request
from schemas.providers.aws import AwsCredentials, AwsTextMessage
from workers.providers.aws_api import AwsApiProvider
from workers.providers.aws_signing import origin, sign
from workers.providers.base import Payload
from workers.providers.json_api import post_json


class AwsSms(AwsApiProvider):
    name = "aws"
    title = "AWS End User Messaging"
    kind = "sms"
    route = "/aws/sms/send"
    request_schema = AwsTextMessage()
    credentials_schema = AwsCredentials()
    example: ClassVar[Payload] = {"DestinationPhoneNumber": "+12025550123", "MessageBody": "Your order has shipped."}
    content_type = "application/x-amz-json-1.0"

    def build(self, payload: Payload, account: Account, operation_id: str) -> Request:
        headers = {"Content-Type": self.content_type, "X-Amz-Target": "PinpointSMSVoiceV2.SendTextMessage"}
        request = post_json(f"{origin(account, 'sms-voice')}/", payload, headers)
        return sign(request, "sms-voice", account.credentials)
