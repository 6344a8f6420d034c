"""The replies that SES and AWS SMS share. AWS errors are told apart by code, since most come as a 400."""

from typing import ClassVar

from schemas.accounts import Account
from schemas.messages import Reply, json_reply
from workers.providers.base import Cause, Payload, Refused, Verdict
from workers.providers.json_api import JsonApiProvider, acceptance, refusal

# Codes are listed without the suffix "Exception", which some services add and others leave off.
THROTTLED = {"Throttling", "TooManyRequests", "RequestLimitExceeded"}
BAD_CREDENTIALS = {
    "AccessDenied",
    "ExpiredToken",
    "IncompleteSignature",
    "InvalidClientTokenId",
    "InvalidSignature",
    "MissingAuthenticationToken",
    "SignatureDoesNotMatch",
    "UnrecognizedClient",
}
INCONCLUSIVE = {"InternalFailure", "InternalServer", "RequestAborted", "RequestTimeout", "ServiceUnavailable"}


class AwsApiProvider(JsonApiProvider):
    content_type: ClassVar[str]
    kept_headers = frozenset({"x-amzn-requestid", "x-amzn-errortype"})

    def read_success(self, document: Payload) -> Verdict:
        return acceptance(document.get("MessageId"))

    def read_error(self, reply: Reply, document: Payload) -> Refused | None:
        error_type = reply.headers.get("x-amzn-errortype") or document.get("__type")
        if not isinstance(error_type, str):
            return None
        # In full, a type reads namespace#Code:uri.
        code = error_type.partition(":")[0].rpartition("#")[2]
        stem = code.removesuffix("Exception")
        if not code or stem in INCONCLUSIVE:
            return None
        cause = Cause.REQUEST
        if stem in THROTTLED:
            cause = Cause.RATE_LIMIT
        # A denial that gives a Reason is about the account's standing, not its keys.
        elif stem in BAD_CREDENTIALS and not document.get("Reason"):
            cause = Cause.CREDENTIALS
        # The later lines of a signature error quote the signed headers, a session token among them.
        message = document.get("message") or document.get("Message")
        return refusal(cause, code, message.partition("\n")[0] if isinstance(message, str) else "")

    def imitate(self, payload: Payload, message_id: str | None, now_ms: int) -> Reply:
        return json_reply(200, {"MessageId": message_id}, {"content-type": self.content_type})


def with_configuration_set(message: Payload, account: Account) -> Payload:
    """Events need a configuration set. The operator's serves a message that names none."""
    name = account.credentials.get("configuration_set")
    return message | {"ConfigurationSetName": name} if name and not message.get("ConfigurationSetName") else message
