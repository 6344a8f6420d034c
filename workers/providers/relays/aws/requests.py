"""Builds and signs the HTTP request of an AWS operation."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest, prepare_request_dict
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError
from botocore.httpchecksum import apply_request_checksum, resolve_request_checksum_algorithm
from botocore.model import OperationModel
from botocore.serialize import create_serializer

from schemas.accounts import Account
from schemas.errors import ApiError, invalid_field
from schemas.messages import Request
from workers.providers.relays.aws.customs import apply_customs
from workers.providers.relays.aws.endpoints import Endpoint, find_endpoint
from workers.providers.relays.aws.models import find_operation
from workers.providers.relays.aws.parameters import REPORT_CHARS_MAX, read_parameters

_CHECKSUMS = Config(request_checksum_calculation="when_required")
# The suffixes are those of directory buckets and their access points, which have hosts and sessions of their own.
_ORDINARY_BUCKET = re.compile(r"[A-Za-z0-9._-]{1,255}(?<!--x-s3)(?<!--xa-s3)")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


@dataclass(frozen=True, slots=True, repr=False)
class Prepared:
    """A request that lacks only its signature."""

    operation: OperationModel
    endpoint: Endpoint
    # In the form that botocore's serializers give.
    message: dict[str, Any]

    def signed(self, account: Account) -> Request:
        message, endpoint, keys = dict(self.message), self.endpoint, account.credentials
        if account.base_url:
            message.pop("host_prefix", None)
        prepare_request_dict(
            message, account.base_url + urlsplit(endpoint.url).path if account.base_url else endpoint.url
        )
        request = AWSRequest(message["method"], message["url"], message["headers"], message["body"])
        request.context["payload_signing_enabled"] = not self.operation.unsigned_payload
        if self.operation.auth_type != "none":
            signer = S3SigV4Auth if self.operation.service_model.service_name == "s3" else SigV4Auth
            credentials = Credentials(keys["access_key_id"], keys["secret_access_key"], keys.get("session_token"))
            signer(credentials, endpoint.signing_name, endpoint.signing_region).add_auth(request)
        headers = {name.lower(): value for name, value in request.headers.items()}
        return Request(message["method"], message["url"], headers, message["body"])


def prepare(service: str, operation_name: str, body: bytes, region: str) -> Prepared:
    """Raises `ApiError` for anything that the caller must change."""
    operation = find_operation(service, operation_name)
    endpoint = find_endpoint(operation, region)
    parameters = read_parameters(operation, body)
    apply_customs("before-parameter-build", operation, params=parameters)
    _check_path(operation, parameters)
    try:
        message = _serialize(operation, parameters)
    except BotoCoreError as error:
        raise ApiError("invalid_request", str(error)[:REPORT_CHARS_MAX]) from None
    _check_headers(message["headers"], message["body"])
    return Prepared(operation, endpoint, message)


def _serialize(operation: OperationModel, parameters: dict[str, Any]) -> dict[str, Any]:
    serializer = create_serializer(operation.service_model.resolved_protocol, include_validation=False)
    message: dict[str, Any] = serializer.serialize_to_request(parameters, operation)
    body = message["body"]
    message["body"] = urlencode(body).encode() if isinstance(body, dict) else bytes(body)
    # With no https URL in sight, botocore puts a checksum in a header, and not after a chunked body.
    message |= {"url": "", "context": {"client_config": _CHECKSUMS}}
    apply_customs("before-call", operation, params=message)
    resolve_request_checksum_algorithm(message, operation, parameters)
    apply_request_checksum(message)
    return message


def _check_path(operation: OperationModel, parameters: dict[str, Any]) -> None:
    """An empty or dotted segment could make this the request of another operation, which the key may lack."""
    for name, value in parameters.items():
        is_in_path = operation.input_shape.members[name].serialization.get("location") == "uri"
        if is_in_path and isinstance(value, str) and (not value.strip("/") or {".", ".."} & set(value.split("/"))):
            raise invalid_field(name, "Goes in the path, so it may not be empty, nor hold a . or .. segment.")
    if operation.service_model.service_name == "s3" and not _ORDINARY_BUCKET.fullmatch(parameters.get("Bucket", "-")):
        raise invalid_field(
            "Bucket", "Must be an ordinary bucket's name. An ARN or a directory bucket changes the host."
        )


def _check_headers(headers: dict[str, str], body: bytes) -> None:
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise invalid_field(name, "This parameter travels as a header, so it must be printable ASCII.")
    # A false length would run this request into the next one on the connection.
    if headers.get("Content-Length", str(len(body))) != str(len(body)):
        raise invalid_field("ContentLength", f"The body has {len(body)} bytes.")
