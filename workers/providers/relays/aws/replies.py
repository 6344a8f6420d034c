"""Reads AWS's reply, in any of its protocols, as JSON."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

import msgspec
from botocore.awsrequest import HeadersDict
from botocore.model import OperationModel, Shape
from botocore.parsers import PROTOCOL_PARSERS
from botocore.utils import parse_timestamp

from schemas.documents import dump_json
from schemas.messages import Reply
from workers.providers.relays.aws.customs import apply_customs
from workers.providers.relays.aws.models import find_operation

_XML_ROOT = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?<([\w:]+)")
_CBOR_MAP = 5


class UnreadableReplyError(Exception):
    """The status says that the operation was done, and the body is not AWS's word for that."""


def as_json(service: str, operation_name: str, reply: Reply) -> Reply:
    operation = find_operation(service, operation_name)
    if reply.status < 300 and service == "s3" and not _has_raw_payload(operation) and _xml_root(reply) == b"Error":
        # S3 sends the status of a slow copy or upload before it knows the outcome.
        reply = Reply(500, reply.headers, reply.body)
    status = reply.status
    if status in (302, 303):
        # These would count as success, and only something other than AWS sends them.
        raise UnreadableReplyError
    if status == 304:
        return reply
    document = _result(operation, reply) if status < 300 else _error(operation, reply)
    if status == 204 and not document:
        return reply
    headers = {name: value for name, value in reply.headers.items() if not name.startswith("content-")}
    # A 204 could not carry the result.
    return Reply(200 if status == 204 else status, headers | {"content-type": "application/json"}, dump_json(document))


def _result(operation: OperationModel, reply: Reply) -> dict[str, Any]:
    if not _is_readable(operation, reply):
        raise UnreadableReplyError
    result = _parse(operation, reply, operation.output_shape)
    apply_customs("after-call", operation, parsed=result, http_response=SimpleNamespace(raw=True, content=reply.body))
    return result


def _error(operation: OperationModel, reply: Reply) -> dict[str, Any]:
    """Only the code, the message and what the model names: S3 would also quote the signed request, in hexadecimal."""
    error: dict[str, Any] = {}
    details: dict[str, Any] = {}
    # The status stands, whatever the body is.
    with suppress(Exception):
        error = _parse(operation, reply, None)["Error"]
        shape = operation.service_model.shape_for_error_code(error.get("QueryErrorCode") or error["Code"])
        details = _parse(operation, reply, shape) if shape else {}
    return details | {"Error": {"Code": error.get("Code") or str(reply.status), "Message": error.get("Message") or ""}}


def _parse(operation: OperationModel, reply: Reply, shape: Shape | None) -> dict[str, Any]:
    parser = PROTOCOL_PARSERS[operation.service_model.resolved_protocol](timestamp_parser=_utc)
    # Given `bytes`, the parser would decode even a binary payload as text.
    body = memoryview(reply.body) if _payload_type(shape) == "blob" else reply.body
    response = {"status_code": reply.status, "headers": HeadersDict(reply.headers), "body": body}
    parsed: dict[str, Any] = parser.parse(response, shape)
    # It repeats every header.
    parsed.pop("ResponseMetadata", None)
    return parsed


def _utc(value: Any) -> datetime:
    moment: datetime = parse_timestamp(value)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _is_readable(operation: OperationModel, reply: Reply) -> bool:
    """botocore's parsers make an empty result of a body that they do not understand."""
    if _has_raw_payload(operation):
        return True
    members = operation.output_shape.members.values() if operation.output_shape else ()
    expects_body = any("location" not in member.serialization for member in members)
    if not reply.body.strip():
        return reply.status != 200 or not expects_body
    match operation.service_model.resolved_protocol:
        case "json" | "rest-json":
            try:
                document = msgspec.json.decode(reply.body, type=msgspec.Raw)
            except msgspec.DecodeError:
                return False
            return not expects_body or bool(_payload_type(operation.output_shape)) or bytes(document)[:1] == b"{"
        case "query" | "ec2":
            return _xml_root(reply).endswith(b"Response") and _xml_root(reply) not in (b"Response", b"ErrorResponse")
        case "rest-xml":
            return _xml_root(reply).lower() not in (b"", b"html", b"error", b"errorresponse")
        case _:
            return reply.body[0] >> 5 == _CBOR_MAP


def _has_raw_payload(operation: OperationModel) -> bool:
    return _payload_type(operation.output_shape) in ("blob", "string")


def _payload_type(shape: Shape | None) -> str | None:
    """The type of the member that is the whole body, if one is."""
    name = shape.serialization.get("payload") if shape else None
    return str(shape.members[name].type_name) if shape and name else None


def _xml_root(reply: Reply) -> bytes:
    return root[1] if (root := _XML_ROOT.match(reply.body)) else b""
