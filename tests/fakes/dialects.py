"""How each provider words its replies, as (status, body, headers)."""

import json
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

PATH_ENDINGS = {
    "/v2/email/outbound-emails": "ses",
    "/email": "postmark",
    "/email/withTemplate": "postmark",
    "/emails": "resend",
    "/Messages.json": "twilio",
    "/v2/messages": "telnyx",
}

ERROR_TEXTS = {
    "recipient": "The recipient is not valid.",
    "rate": "Too many requests.",
    "credentials": "The credentials are not valid.",
    "server": "Something went wrong.",
}

# Status and code, in the order of ERROR_TEXTS.
ERRORS = {
    "ses": [
        (400, "MessageRejected"),
        (429, "TooManyRequestsException"),
        (403, "UnrecognizedClientException"),
        (500, "InternalFailure"),
    ],
    "postmark": [(422, 406), (429, 429), (401, 10), (500, 500)],
    "resend": [
        (422, "validation_error"),
        (429, "rate_limit_exceeded"),
        (403, "invalid_api_key"),
        (500, "application_error"),
    ],
    "twilio": [(400, 21211), (429, 20429), (401, 20003), (500, 20500)],
    "telnyx": [(400, "40310"), (429, "10011"), (401, "10009"), (500, "10007")],
    "aws": [
        (400, "ValidationException"),
        (400, "ThrottlingException"),
        (400, "UnrecognizedClientException"),
        (500, "InternalServerException"),
    ],
}


def identify(path, headers):
    if headers.get("x-amz-target") == "PinpointSMSVoiceV2.SendTextMessage":
        return "aws"
    return next((name for ending, name in PATH_ENDINGS.items() if urlsplit(path).path.endswith(ending)), None)


def success(provider, request_body):
    """Return a fresh message id and the reply that carries it."""
    if provider is None:
        return None, _no_such_endpoint()
    sent = dict(parse_qsl(request_body.decode())) if provider == "twilio" else json.loads(request_body)
    status, message_id = 200, str(uuid4())
    match provider:
        case "ses" | "aws":
            document = {"MessageId": message_id}
        case "postmark":
            document = {
                "To": sent.get("To"),
                "SubmittedAt": "2027-01-15T09:30:00.1234567Z",
                "MessageID": message_id,
                "ErrorCode": 0,
                "Message": "OK",
            }
        case "resend":
            document = {"id": message_id}
        case "twilio":
            status, message_id = 201, f"SM{uuid4().hex}"
            document = {
                "sid": message_id,
                "status": "queued",
                "to": sent.get("To"),
                "from": sent.get("From"),
                "body": sent.get("Body"),
                "num_segments": "1",
                "error_code": None,
                "date_created": "Fri, 15 Jan 2027 09:30:00 +0000",
            }
        case "telnyx":
            recipients = [{"phone_number": sent.get("to"), "status": "queued"}]
            document = {"data": {"id": message_id, "to": recipients, "text": sent.get("text"), "errors": []}}
    return message_id, _reply(provider, status, document)


def error(provider, kind):
    if provider is None:
        return _no_such_endpoint()
    status, code = dict(zip(ERROR_TEXTS, ERRORS[provider], strict=True))[kind]
    text = ERROR_TEXTS[kind]
    documents = {
        "ses": {"message": text},
        "postmark": {"ErrorCode": code, "Message": text},
        "resend": {"statusCode": status, "name": code, "message": text},
        "twilio": {"code": code, "message": text, "status": status},
        "telnyx": {"errors": [{"code": code, "title": text, "detail": text}]},
        "aws": {"__type": f"com.amazonaws.pinpointsmsvoicev2#{code}", "Message": text},
    }
    return _reply(provider, status, documents[provider], {"x-amzn-ErrorType": code} if provider == "ses" else {})


def _reply(provider, status, document, extra_headers=None):
    headers = {"Content-Type": "application/x-amz-json-1.0" if provider == "aws" else "application/json"}
    request_id_header = {"ses": "x-amzn-RequestId", "aws": "x-amzn-RequestId", "twilio": "Twilio-Request-Id"}
    headers[request_id_header.get(provider, "X-Request-Id")] = str(uuid4())
    return status, json.dumps(document).encode(), headers | (extra_headers or {})


def _no_such_endpoint():
    return 404, b"No provider has this endpoint.", {"Content-Type": "text/plain"}
