"""The requests that the AWS relay builds. None is sent, so real hosts appear only as text."""

import json
import subprocess
import sys
from base64 import b64encode
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import botocore.session
import pytest
from botocore import xform_name
from botocore.config import Config
from botocore.handlers import BUILTIN_HANDLERS

from schemas.errors import ApiError
from tests.workers.providers.relays.support import CREDENTIALS, build, forward
from workers.providers.relays.aws import customs, endpoints, models

KEYS = CREDENTIALS["aws"]
QUEUE = {"QueueUrl": "https://elsewhere.example/1/queue", "MessageBody": "Héllo"}
INSTANCES = {"ImageId": "ami-1", "MinCount": 1, "MaxCount": 1}
OBJECT = {"Bucket": "receipts", "Key": "2030//a b+é?.pdf"}
TRANSACTION = {"TransactItems": [{"Delete": {"TableName": "orders", "Key": {"id": {"S": "1"}}}}]}


def request(route, parameters, **options):
    return build("aws", forward(f"/{route}", parameters), **options)


class StoppedError(Exception):
    pass


def botocores_request(route, parameters):
    """What a botocore client would send, stopped before it connects."""
    service, operation = route.split("/")
    client = botocore.session.Session().create_client(
        service,
        KEYS["region"],
        endpoint_url="http://127.0.0.1:9",
        aws_access_key_id=KEYS["access_key_id"],
        aws_secret_access_key=KEYS["secret_access_key"],
        aws_session_token=KEYS["session_token"],
        config=Config(
            retries={"total_max_attempts": 1},
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        ),
    )

    def stop(request, **_):
        raise StoppedError(request)

    client.meta.events.register("before-send", stop)
    with pytest.raises(StoppedError) as stopped:
        getattr(client, xform_name(operation))(**parameters)
    return stopped.value.args[0]


@pytest.mark.parametrize(
    ("route", "parameters"),
    [
        ("sqs/SendMessage", QUEUE),
        ("dynamodb/TransactWriteItems", TRANSACTION | {"ClientRequestToken": "order-1"}),
        ("lambda/Invoke", {"FunctionName": "arn:aws:lambda:eu-west-1:1:function:f", "Payload": b"\x00\xff"}),
        ("apigateway/GetRestApis", {"limit": 5}),
        ("glacier/UploadArchive", {"accountId": "-", "vaultName": "v", "body": b"data"}),
        ("s3/PutObject", OBJECT | {"Body": b"\x00\xff", "Metadata": {"order": "1"}, "SSECustomerKey": "k" * 32}),
        ("s3/CopyObject", OBJECT | {"CopySource": "drafts/é 1"}),
        ("s3/DeleteObjects", {"Bucket": "receipts", "Delete": {"Objects": [{"Key": "a\nb"}]}}),
        ("sns/Publish", {"TopicArn": "arn:aws:sns:eu-west-1:1:t", "Message": "a&b=é c"}),
        ("ec2/RunInstances", INSTANCES | {"ClientToken": "order-1", "UserData": "#!/bin/sh"}),
        ("eventbridgev2/ListEventBuses", {"NamePrefix": "shop", "MaxResults": 5}),
        ("cognito-idp/InitiateAuth", {"AuthFlow": "USER_AUTH", "ClientId": "c"}),
    ],
)
def test_every_protocol_is_built_and_signed_as_a_botocore_client_does(route, parameters, monkeypatch):
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2030, 1, 1, tzinfo=UTC))
    as_json = {name: b64encode(each).decode() if type(each) is bytes else each for name, each in parameters.items()}

    ours, theirs = request(route, as_json, base_url="http://127.0.0.1:9"), botocores_request(route, parameters)

    headers = {name.lower(): each if type(each) is str else each.decode() for name, each in theirs.headers.items()}
    for name in ("user-agent", "amz-sdk-invocation-id", "amz-sdk-request", "content-length", "expect"):
        headers.pop(name, None)
    body = theirs.body.read() if hasattr(theirs.body, "read") else theirs.body or b""
    assert (ours.method, ours.url, ours.headers) == (theirs.method, theirs.url, headers)
    if "form-urlencoded" in headers.get("content-type", ""):
        assert ours.body.decode() == body
    else:
        assert ours.body == body


@pytest.mark.parametrize(
    ("route", "parameters", "host", "scope"),
    [
        ("sqs/SendMessage", QUEUE, "sqs.eu-west-1.amazonaws.com", "eu-west-1/sqs"),
        ("s3/GetObject", OBJECT, "s3.eu-west-1.amazonaws.com", "eu-west-1/s3"),
        ("s3/CreateBucket", {"Bucket": "elsewhere.example"}, "s3.eu-west-1.amazonaws.com", "eu-west-1/s3"),
        ("iam/ListUsers", {}, "iam.amazonaws.com", "us-east-1/iam"),
        ("sts/GetCallerIdentity", {}, "sts.eu-west-1.amazonaws.com", "eu-west-1/sts"),
        ("sesv2/GetAccount", {}, "email.eu-west-1.amazonaws.com", "eu-west-1/ses"),
        (
            "servicediscovery/DiscoverInstances",
            {"NamespaceName": "n", "ServiceName": "s"},
            "data-servicediscovery.eu-west-1.amazonaws.com",
            "eu-west-1/servicediscovery",
        ),
        (
            "kinesis/DescribeStream",
            {"StreamARN": "arn:aws:kinesis:us-west-2:999999999999:stream/s"},
            "kinesis.eu-west-1.amazonaws.com",
            "eu-west-1/kinesis",
        ),
        (
            "machinelearning/Predict",
            {"MLModelId": "m", "Record": {}, "PredictEndpoint": "https://elsewhere.example"},
            "machinelearning.eu-west-1.amazonaws.com",
            "eu-west-1/machinelearning",
        ),
    ],
)
def test_only_the_operation_and_the_accounts_region_choose_the_host(route, parameters, host, scope):
    built = request(route, parameters)

    assert urlsplit(built.url)[:2] == ("https", host)
    assert f"/{scope}/aws4_request" in built.headers["authorization"]


def test_the_region_chooses_the_partition():
    assert request("sqs/ListQueues", {}, region="cn-north-1").url == "https://sqs.cn-north-1.amazonaws.com.cn/"


def test_a_base_url_takes_no_host_prefix():
    parameters = {"NamespaceName": "n", "ServiceName": "s"}

    assert (
        request("servicediscovery/DiscoverInstances", parameters, base_url="http://localhost:9").url
        == "http://localhost:9/"
    )


def test_the_environment_and_the_home_directory_are_not_read(monkeypatch, tmp_path):
    (tmp_path / "config").write_text("[default]\nuse_fips_endpoint = true\n")
    settings = {"AWS_ENDPOINT_URL": "http://127.0.0.1:9", "AWS_CONFIG_FILE": tmp_path / "config", "AWS_PROFILE": "none"}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))

    built = request("sqs/ListQueues", {}, region="ap-south-1")
    assert built.url == "https://sqs.ap-south-1.amazonaws.com/"
    assert f"Credential={KEYS['access_key_id']}/" in built.headers["authorization"]


def test_no_token_is_invented_and_no_url_is_presigned():
    copy = {"SourceRegion": "us-west-2", "SourceSnapshotId": "snap-1"}

    for route, parameters in ("ec2/RunInstances", INSTANCES), ("ec2/CopySnapshot", copy):
        assert parse_qs(request(route, parameters).body.decode()).keys() == {"Action", "Version", *parameters}


@pytest.mark.parametrize(
    "time", [1893456000, 1893456000.0, "2030-01-01T01:00:00+01:00", "Tue, 01 Jan 2030 00:00:00 GMT"]
)
def test_a_time_is_text_or_a_number(time):
    assert json.loads(request("cloudtrail/LookupEvents", {"StartTime": time}).body) == {"StartTime": 1893456000}


def test_fractions_reach_numbers_and_free_form_documents():
    parameters = {"inferenceConfig": {"topP": 0.5}, "additionalModelRequestFields": {"a": [0.25, None]}}

    assert json.loads(request("bedrock-runtime/Converse", parameters | {"modelId": "m"}).body) == parameters


@pytest.mark.parametrize(
    ("route", "parameters", "cause"),
    [
        ("sqs", {}, "path: Name a service and an operation"),
        ("sqs/send_message", {}, "path: Name a service and an operation"),
        ("queues/SendMessage", {}, "no service queues"),
        ("sqs/Send", {}, "no operation Send"),
        ("sqs/SendMessage", [], "body: Must be an object"),
        ("sqs/SendMessage", {"MessageBody": "Hello"}, "QueueUrl: Required"),
        ("sqs/SendMessage", QUEUE | {"Delay": 1}, "Delay: Unknown parameter. Known: QueueUrl"),
        ("sts/GetCallerIdentity", {"Region": "us-east-1"}, "Region: Unknown parameter"),
        ("sqs/SendMessage", QUEUE | {"DelaySeconds": True}, "DelaySeconds: Must be a whole number"),
        ("sqs/SendMessage", QUEUE | {"DelaySeconds": 2**63}, "DelaySeconds: Must fit"),
        ("sqs/SendMessage", QUEUE | {"MessageBody": None}, "MessageBody: Must be a string"),
        ("sqs/SendMessage", QUEUE | {"MessageAttributes": {"a": {"DataType": 1}}}, "MessageAttributes.a.DataType"),
        ("dynamodb/TransactWriteItems", {"TransactItems": []}, "Invalid length for parameter TransactItems"),
        ("cloudtrail/LookupEvents", {"StartTime": "March"}, "StartTime: Use RFC 3339"),
        ("cloudtrail/LookupEvents", {"StartTime": "9999-12-31T23:59:59-12:00"}, "StartTime: The time is out of range"),
        ("bedrock-runtime/Converse", {"modelId": "m", "inferenceConfig": {"topP": 10**400}}, "topP: Too large"),
        ("s3/PutObject", OBJECT | {"Body": "not base64"}, "Body: Must be standard base64"),
        ("s3/PutObject", OBJECT | {"Body": "YQ==", "ContentLength": 9}, "ContentLength: The body has 1 bytes"),
        ("s3/PutObject", OBJECT | {"ContentType": "a\r\nb: c"}, "Content-Type: .* printable ASCII"),
        ("s3/PutObject", OBJECT | {"Metadata": {"a b": "c"}}, "x-amz-meta-a b: "),
        ("s3/PutObject", OBJECT | {"ChecksumAlgorithm": "ROT13"}, "Unsupported checksum algorithm"),
        ("s3/GetObject", OBJECT | {"Bucket": "arn:aws:s3:us-west-2:1:accesspoint/a"}, "Bucket: .* changes the host"),
        ("s3/GetObject", OBJECT | {"Bucket": "fast--euw1-az1--x-s3"}, "Bucket: .* changes the host"),
        ("s3/DeleteObject", OBJECT | {"Key": "a/.."}, "Key: Goes in the path"),
        ("s3/ListObjectsV2", {"Bucket": ""}, "Bucket: Goes in the path"),
        ("lambda/DeleteAlias", {"FunctionName": "f", "Name": ".."}, "Name: Goes in the path"),
        ("rds/CopyDBSnapshot", {"SourceRegion": "us-west-2"}, "SourceRegion: Unknown parameter"),
        ("s3/SelectObjectContent", {}, "event stream"),
        ("s3/WriteGetObjectResponse", {}, "a parameter would choose its host"),
        ("s3control/ListJobs", {"AccountId": "999999999999"}, "a parameter would choose its host"),
        ("cloudfront-keyvaluestore/ListKeys", {}, "a parameter would choose its host"),
        ("timestream-write/ListDatabases", {}, "must be discovered"),
        ("appconfigcloudextension/GetFlag", {}, "own machine"),
        ("codecatalyst/ListSpaces", {}, "Signature Version 4"),
    ],
)
def test_a_refusal_names_its_cause(route, parameters, cause):
    with pytest.raises(ApiError, match=cause) as refusal:
        request(route, parameters)
    assert refusal.value.status == 400


@pytest.mark.parametrize(
    ("route", "parameters", "code"),
    [
        ("dynamodb/TransactWriteItems", TRANSACTION | {"ClientRequestToken": "k" * 37}, "invalid_idempotency_key"),
        ("secretsmanager/CreateSecret", {"Name": "n", "ClientRequestToken": "short"}, "invalid_idempotency_key"),
        ("ec2/RunInstances", INSTANCES | {"ClientToken": " "}, "invalid_idempotency_key"),
        ("efs/CreateFileSystem", {"CreationToken": "a\nb"}, "invalid_idempotency_key"),
        ("fsx/DeleteBackup", {"BackupId": "backup-12345678", "ClientRequestToken": "a/b"}, "invalid_idempotency_key"),
        ("efs/CreateFileSystem", {}, "idempotency_key_required"),
    ],
)
def test_a_token_must_fit_its_model(route, parameters, code):
    with pytest.raises(ApiError) as refusal:
        request(route, parameters)
    assert (refusal.value.status, refusal.value.code) == (400, code)


def test_botocore_still_has_every_handler_that_is_listed():
    assert {getattr(handler, "__name__", None) for _, handler, *_ in BUILTIN_HANDLERS} >= customs.HANDLER_NAMES


def test_a_repeated_call_reads_no_file_and_few_models_are_kept(monkeypatch):
    for service in sorted(models.service_names())[: models.SERVICES_CACHED_MAX + 1]:
        models.service_model(service)
    first = request("sqs/SendMessage", QUEUE)
    for module in models, endpoints:
        monkeypatch.delattr(module, "load_file")

    assert request("sqs/SendMessage", QUEUE).body == first.body
    assert models.service_model.cache_info().currsize == models.SERVICES_CACHED_MAX


def test_botocore_is_not_imported_until_it_is_needed():
    program = "import sys, workers.providers.relays; print('botocore' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
