"""Dummy credentials and a valid request for each send provider."""

EMAIL = ("ses", "postmark", "resend")
SMS = ("twilio", "telnyx", "aws")
PROVIDERS = EMAIL + SMS

ROUTES = {name: f"/send/{name}" for name in EMAIL} | {name: f"/{name}/sms/send" for name in SMS}

_AWS_KEYS = {"access_key_id": "AKIDDUMMY", "secret_access_key": "dummy-aws-secret", "region": "us-east-1"}
CREDENTIALS = {
    "ses": {**_AWS_KEYS, "sender": "Shop <shop@example.com>"},
    "postmark": {"server_token": "dummy-postmark-token"},
    "resend": {"api_key": "re_dummy"},
    "twilio": {"account_sid": "AC" + "0" * 32, "auth_token": "dummy-twilio-token"},
    "telnyx": {"api_key": "dummy-telnyx-key"},
    "aws": _AWS_KEYS,
}


def payload(name, text="Hello"):
    return {
        "ses": {
            "Destination": {"ToAddresses": ["ada@example.com"]},
            "Content": {"Simple": {"Subject": {"Data": "Receipt"}, "Body": {"Text": {"Data": text}}}},
        },
        "postmark": {"From": "shop@example.com", "To": "ada@example.com", "Subject": "Receipt", "TextBody": text},
        "resend": {"from": "shop@example.com", "to": ["ada@example.com"], "subject": "Receipt", "text": text},
        "twilio": {"From": "+15005550006", "To": "+12025550123", "Body": text},
        "telnyx": {"from": "+12025550100", "to": "+12025550123", "text": text},
        "aws": {"DestinationPhoneNumber": "+12025550123", "MessageBody": text},
    }[name]
