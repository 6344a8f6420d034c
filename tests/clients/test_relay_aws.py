"""The AWS relay, through a running gateway, against moto."""

import uuid
from base64 import b64decode, b64encode
from datetime import datetime

import pytest
from moto.server import ThreadedMotoServer

from tests.workers.providers.relays.support import CREDENTIALS

BYTES = b64encode(bytes(range(256))).decode()


@pytest.fixture(scope="module")
def moto_url():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def app(live, moto_url):
    app = live.new_app()
    app.set_provider("aws", moto_url, credentials=CREDENTIALS["aws"])
    return app


@pytest.fixture
def aws(app):
    def call(route, status=200, **parameters):
        key = app.with_key(allow=[f"relay:aws:{route.replace('/', ':')}"])
        reply = key.request("POST", f"/relay/aws/{route}", parameters)
        assert reply.status == status, reply.body
        return reply.json if reply.body else None

    return call


def test_sqs(app, aws):
    queue = aws("sqs/CreateQueue", QueueName="orders")
    attributes = {"raw": {"DataType": "Binary", "BinaryValue": BYTES}}

    sent = [aws("sqs/SendMessage", **queue, MessageBody="Héllo", MessageAttributes=attributes) for _ in range(2)]

    got = aws("sqs/ReceiveMessage", **queue, MaxNumberOfMessages=10, MessageAttributeNames=["All"])["Messages"]
    assert [(each["MessageId"], each["Body"], each["MessageAttributes"]) for each in got] == [
        (each["MessageId"], "Héllo", attributes) for each in sent
    ]
    assert aws("sqs/DeleteMessage", **queue, ReceiptHandle=got[0]["ReceiptHandle"]) == {}
    assert aws("sqs/GetQueueUrl", 400, QueueName="none")["Error"]["Code"].endswith("NonExistentQueue")
    assert app.used == 6


def test_dynamodb(aws):
    table, item = {"TableName": "orders"}, {"id": {"S": "1"}, "total": {"N": "19.00"}, "raw": {"B": BYTES}}
    schema = {
        "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
    }
    put = table | {"Item": item, "ConditionExpression": "attribute_not_exists(id)"}

    made = aws("dynamodb/CreateTable", **table, **schema, BillingMode="PAY_PER_REQUEST")
    aws("dynamodb/TransactWriteItems", TransactItems=[{"Put": put}], ClientRequestToken="order-1")

    assert datetime.fromisoformat(made["TableDescription"]["CreationDateTime"]).tzname() == "UTC"
    assert aws("dynamodb/GetItem", **table, Key={"id": {"S": "1"}})["Item"] == item
    assert aws("dynamodb/PutItem", 400, **put)["Error"]["Code"] == "ConditionalCheckFailedException"


def test_s3(aws):
    bucket = {"Bucket": "receipts"}
    original, copy = bucket | {"Key": "2030/a b+é.pdf"}, bucket | {"Key": "copy"}
    aws("s3/CreateBucket", **bucket, CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})

    tag = aws("s3/PutObject", **original, Body=BYTES, Metadata={"order": "1"}, ContentType="application/pdf")["ETag"]
    aws("s3/CopyObject", **copy, CopySource="{Bucket}/{Key}".format(**original))

    got = aws("s3/GetObject", **copy)
    assert (got["Body"], got["Metadata"], got["ContentType"]) == (BYTES, {"order": "1"}, "application/pdf")
    assert b64decode(aws("s3/GetObject", 206, **original, Range="bytes=1-2")["Body"]) == b"\x01\x02"
    assert aws("s3/HeadObject", **original)["ContentLength"] == 256
    assert aws("s3/GetObject", 304, **original, IfNoneMatch=tag) is None
    assert [each["Key"] for each in aws("s3/ListObjectsV2", **bucket)["Contents"]] == [original["Key"], "copy"]
    assert aws("s3/DeleteObjects", **bucket, Delete={"Objects": [{"Key": "copy"}]})["Deleted"] == [{"Key": "copy"}]
    assert aws("s3/DeleteObject", 204, **original) is None
    assert aws("s3/GetObject", 404, **original)["Error"]["Code"] == "NoSuchKey"
    assert aws("s3/HeadObject", 404, **original)["Error"]["Code"] == "404"


def test_ec2(aws):
    [instance] = aws("ec2/RunInstances", ImageId="ami-1", MinCount=1, MaxCount=1, ClientToken="order-1")["Instances"]

    [reservation] = aws("ec2/DescribeInstances", InstanceIds=[instance["InstanceId"]])["Reservations"]
    assert reservation["Instances"][0]["ClientToken"] == "order-1"
    assert aws("ec2/DescribeInstances", 400, InstanceIds=["i-0"])["Error"]["Code"] == "InvalidInstanceID.NotFound"


def test_secrets_manager(aws):
    token = str(uuid.uuid4())

    assert (
        aws("secretsmanager/CreateSecret", Name="s", SecretBinary=BYTES, ClientRequestToken=token)["VersionId"] == token
    )
    assert aws("secretsmanager/GetSecretValue", SecretId="s")["SecretBinary"] == BYTES


def test_sts(aws):
    assert aws("sts/GetCallerIdentity").keys() == {"UserId", "Account", "Arn"}


def test_a_rest_json_service(aws):
    aws("sesv2/CreateEmailIdentity", EmailIdentity="shop@example.com")

    assert aws("sesv2/GetEmailIdentity", EmailIdentity="shop@example.com")["IdentityType"] == "EMAIL_ADDRESS"
