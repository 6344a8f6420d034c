import json

import pytest
from botocore.parsers import ResponseParserError

from schemas.messages import Reply
from tests.workers.providers.relays.support import forward
from workers.providers.relays import RELAYS
from workers.providers.relays.aws.replies import UnreadableReplyError

PROTOCOLS = [
    *("sqs/SendMessage", "lambda/CreateAlias", "s3/CompleteMultipartUpload"),
    *("sns/Publish", "ec2/RunInstances", "eventbridgev2/ListEventBuses"),
]


def read(route, status, body=b"", headers=None):
    return RELAYS["aws"].read(forward(f"/{route}"), None, Reply(status, headers or {}, body))


@pytest.mark.parametrize(
    ("route", "body", "headers", "result"),
    [
        ("kms/Encrypt", b'{"CiphertextBlob": "AP8=", "Unmodelled": 1}', {}, {"CiphertextBlob": "AP8="}),
        ("secretsmanager/DeleteSecret", b'{"DeletionDate": 1893456000}', {}, {"DeletionDate": "2030-01-01T00:00:00Z"}),
        ("sqs/DeleteMessage", b"", {}, {}),
        ("lambda/Invoke", b"\x00\xff", {}, {"StatusCode": 200, "Payload": "AP8="}),
        ("s3/PutObject", b"", {"etag": '"1"'}, {"ETag": '"1"'}),
        ("s3/GetObject", b"<Error/>", {"x-amz-meta-a": "b"}, {"Body": "PEVycm9yLz4=", "Metadata": {"a": "b"}}),
        ("s3/GetBucketLocation", b"<LocationConstraint>EU</LocationConstraint>", {}, {"LocationConstraint": "EU"}),
        (
            "sns/Publish",
            b"<PublishResponse><PublishResult><MessageId>m</MessageId></PublishResult></PublishResponse>",
            {"content-type": "text/xml", "content-disposition": "attachment"},
            {"MessageId": "m"},
        ),
        (
            "ec2/RunInstances",
            b"<RunInstancesResponse><reservationId>r</reservationId></RunInstancesResponse>",
            {},
            {"ReservationId": "r"},
        ),
        ("eventbridgev2/ListEventBuses", b"\xa1\x69NextToken\x61n", {}, {"NextToken": "n"}),
    ],
)
def test_every_protocols_result_becomes_json(route, body, headers, result):
    reply = read(route, 200, body, headers)

    assert (reply.status, reply.headers, json.loads(reply.body)) == (200, {"content-type": "application/json"}, result)


def test_a_204_becomes_200_only_to_carry_a_result():
    versioned = read("s3/DeleteObject", 204, headers={"x-amz-version-id": "v"})

    assert (versioned.status, json.loads(versioned.body)) == (200, {"VersionId": "v"})
    assert read("s3/DeleteObject", 204) == Reply(204, {}, b"")


@pytest.mark.parametrize("route", PROTOCOLS)
@pytest.mark.parametrize("body", [b"", b" ", b"OK", b"[]", b"<html></html>", b'{"a": ', b"<AResponse>", b"\xa1\x69Ne"])
def test_an_unreadable_success_is_no_success(route, body):
    with pytest.raises((UnreadableReplyError, ResponseParserError)):
        read(route, 200, body)


@pytest.mark.parametrize(
    ("route", "status", "body", "headers"),
    [
        ("dynamodb/PutItem", 400, b'{"__type": "com.amazonaws#Refused", "message": "No."}', {}),
        ("lambda/Invoke", 429, b'{"message": "No."}', {"x-amzn-errortype": "Refused:uri"}),
        ("s3/GetObject", 403, b"<Error><Code>Refused</Code><Message>No.</Message><Bytes>78 2d</Bytes></Error>", {}),
        (
            "sns/Publish",
            500,
            b"<ErrorResponse><Error><Code>Refused</Code><Message>No.</Message></Error></ErrorResponse>",
            {},
        ),
        (
            "ec2/RunInstances",
            400,
            b"<Response><Errors><Error><Code>Refused</Code><Message>No.</Message></Error></Errors></Response>",
            {},
        ),
        ("eventbridgev2/ListEventBuses", 400, b"\xa2\x66__type\x67Refused\x67message\x63No.", {}),
    ],
)
def test_every_protocols_error_has_its_code_and_message(route, status, body, headers):
    reply = read(route, status, body, headers)

    assert (reply.status, json.loads(reply.body)) == (status, {"Error": {"Code": "Refused", "Message": "No."}})


def test_an_errors_modelled_details_are_kept():
    error = {"__type": "a#TransactionCanceledException", "CancellationReasons": [{"Code": "ConditionalCheckFailed"}]}

    reply = read("dynamodb/TransactWriteItems", 400, json.dumps(error).encode())
    assert json.loads(reply.body)["CancellationReasons"] == error["CancellationReasons"]


@pytest.mark.parametrize("route", PROTOCOLS)
def test_an_unreadable_error_keeps_its_status(route):
    reply = read(route, 403, b"<html>Denied")

    assert (reply.status, json.loads(reply.body)["Error"]["Code"]) == (403, "403")
