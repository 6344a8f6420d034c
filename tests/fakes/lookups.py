"""What providers answer to a read: their message lists, and SNS's certificate and confirmation pages."""

import json
from email.utils import formatdate
from urllib.parse import parse_qsl, urlsplit

from tests.fakes import sns


def page_name(received):
    return received.headers.get("x-amz-target", "").rpartition(".")[2] or urlsplit(received.path).path


def is_known(received):
    return _page(received) is not None


def reply(received, sends):
    accepted = [send for send in reversed(sends) if send.message_id]
    return _page(received)(dict(parse_qsl(urlsplit(received.path).query)), accepted)


def _page(received):
    url = urlsplit(received.path)
    if received.method != "GET":
        return None
    if url.path.endswith("/messages/outbound"):
        return _postmark_messages
    if url.path.endswith("/Messages.json"):
        return _twilio_messages
    if url.path == sns.CERTIFICATE_PATH:
        return lambda *_: (200, sns.certificate(), {})
    if url.query.startswith("Action=ConfirmSubscription"):
        return lambda *_: (200, b"<ConfirmSubscriptionResponse/>", {})
    return None


def _postmark_messages(query, accepted):
    if not {"count", "offset"} <= query.keys():
        return _json(422, {"ErrorCode": 700, "Message": "Parameters 'count' and 'offset' are required."})
    wanted = {name.removeprefix("metadata_"): value for name, value in query.items() if name.startswith("metadata_")}
    emails = [(send.message_id, json.loads(send.body)) for send in accepted if send.provider == "postmark"]
    messages = [
        {"MessageID": message_id, "Status": "Sent", "Metadata": email.get("Metadata") or {}}
        for message_id, email in emails
        if (email.get("MessageStream") or "outbound") == query.get("messagestream", "outbound")
        and wanted.items() <= (email.get("Metadata") or {}).items()
    ]
    return _json(200, {"TotalCount": len(messages), "Messages": messages[: int(query["count"])]})


def _twilio_messages(query, accepted):
    forms = [(send, dict(parse_qsl(send.body.decode()))) for send in accepted if send.provider == "twilio"]
    messages = [
        {
            "sid": send.message_id,
            "status": "sent",
            "direction": "outbound-api",
            "date_created": formatdate(send.at).replace("-0000", "+0000"),
            **{name.lower(): form.get(name) for name in ("To", "From", "Body")},
        }
        for send, form in forms
        if all(form.get(name) == query[name] for name in ("To", "From") if name in query)
    ]
    return _json(200, {"messages": messages[: int(query.get("PageSize", 50))]})


def _json(status, document):
    return status, json.dumps(document).encode(), {"Content-Type": "application/json"}
