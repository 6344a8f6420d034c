"""The replies that are easy to misread."""

import json

import pytest

from schemas.messages import Reply
from workers.providers import SEND_PROVIDERS
from workers.providers.base import Accepted, Cause, Refused

REQUEST, RATE_LIMIT, CREDENTIALS = Cause.REQUEST, Cause.RATE_LIMIT, Cause.CREDENTIALS


def classify(name, status, document, headers=None):
    return SEND_PROVIDERS[name].classify(Reply(status, headers or {}, json.dumps(document).encode()))


def resend_error(name, message="No."):
    return {"name": name, "message": message}


def telnyx_error(*codes):
    return {"errors": [{"code": code, "title": "No."} for code in codes]}


@pytest.mark.parametrize(
    ("name", "status", "document", "expected"),
    [
        ("postmark", 200, {"MessageID": "m"}, Accepted("m")),
        ("postmark", 200, {"MessageID": "m", "ErrorCode": 0, "Message": "OK, but inactive: a@b"}, Accepted("m")),
        ("postmark", 200, {"ErrorCode": 406, "Message": "Inactive"}, REQUEST),
        ("postmark", 200, {"ErrorCode": 10, "Message": "Bad token"}, CREDENTIALS),
        ("postmark", 200, {"MessageID": "m", "ErrorCode": 9999}, None),
        ("postmark", 401, {"ErrorCode": 401, "Message": "Unauthorized"}, CREDENTIALS),
        ("postmark", 422, {"ErrorCode": 1101, "Message": "No template"}, REQUEST),
        ("postmark", 422, {"ErrorCode": 409, "Message": "JSON required"}, REQUEST),
        ("postmark", 422, {"ErrorCode": 0, "Message": "OK"}, None),
        ("resend", 409, resend_error("concurrent_idempotent_requests"), None),
        ("resend", 409, resend_error("invalid_idempotent_request"), None),
        ("resend", 403, resend_error("validation_error", "The domain is not verified."), REQUEST),
        ("resend", 400, resend_error("validation_error", "API key is invalid"), CREDENTIALS),
        ("resend", 403, resend_error("suspended_api_key"), CREDENTIALS),
        ("resend", 429, resend_error("daily_quota_exceeded"), RATE_LIMIT),
        ("twilio", 400, {"code": 21610, "message": "Unsubscribed"}, REQUEST),
        ("twilio", 400, {"type": "about:blank", "title": "Bad", "status": 400, "code": 21211}, REQUEST),
        ("twilio", 403, {"code": 20003, "message": "Denied"}, CREDENTIALS),
        ("twilio", 403, {"code": "Forbidden", "message": "Denied by the proxy"}, None),
        ("telnyx", 409, telnyx_error("10036"), None),
        ("telnyx", 422, telnyx_error("40310", "10027"), None),
        ("telnyx", 422, telnyx_error("40310"), REQUEST),
        ("telnyx", 403, telnyx_error("40300"), REQUEST),
        ("telnyx", 403, telnyx_error("40318"), RATE_LIMIT),
        ("telnyx", 400, telnyx_error(), None),
        ("aws", 400, {"__type": "ThrottlingException"}, RATE_LIMIT),
        ("aws", 409, {"__type": "a.b#ConflictException", "Reason": "DESTINATION_PHONE_NUMBER_OPTED_OUT"}, REQUEST),
        ("aws", 400, {"__type": "ServiceQuotaExceededException"}, REQUEST),
        ("aws", 400, {"__type": "AccessDeniedException"}, CREDENTIALS),
        ("aws", 400, {"__type": "AccessDeniedException", "Reason": "INSUFFICIENT_ACCOUNT_REPUTATION"}, REQUEST),
        ("aws", 400, {"__type": "InternalServerException"}, None),
        ("aws", 400, {"__type": "RequestTimeoutException"}, None),
        ("ses", 400, {"__type": "SendingPausedException"}, REQUEST),
        ("ses", 403, {"__type": "ExpiredTokenException"}, CREDENTIALS),
    ],
)
def test_a_tricky_reply_gets_the_cautious_verdict(name, status, document, expected):
    verdict = classify(name, status, document)
    assert (verdict.cause if isinstance(verdict, Refused) else verdict) == expected


def test_an_aws_code_is_read_from_the_header_without_its_uri():
    headers = {"x-amzn-errortype": "MessageRejected:http://internal.example.com/coral/"}
    assert classify("ses", 400, {"message": "No."}, headers) == Refused(REQUEST, "MessageRejected", "No.")


def test_an_aws_signature_error_does_not_quote_the_session_token():
    document = {"__type": "InvalidSignatureException", "message": "No match.\n\nx-amz-security-token:secret"}
    assert classify("ses", 403, document).message == "No match."


def test_a_refusal_is_short_and_printable():
    verdict = classify("resend", 422, resend_error("a\0b", "\ud800" + "x" * 5000))
    assert verdict == Refused(REQUEST, "a b", " " + "x" * 999)
