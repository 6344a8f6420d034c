"""Where an operation goes, and how it is signed. The caller's parameters have no say in either."""

from functools import lru_cache
from typing import Any, NamedTuple

from botocore.endpoint_provider import EndpointProvider
from botocore.exceptions import EndpointResolutionError
from botocore.model import OperationModel

from schemas.errors import ApiError, invalid_field
from workers.providers.relays.aws.models import load_file, load_service_file

ENDPOINTS_CACHED_MAX = 256

_SIGV4_VERSIONS = ("v4", "s3", "s3v4")


class Endpoint(NamedTuple):
    url: str
    signing_name: str
    # A global service such as IAM has one of its own.
    signing_region: str


def find_endpoint(operation: OperationModel, region: str) -> Endpoint:
    service = operation.service_model
    if operation.has_event_stream_input or operation.has_event_stream_output:
        raise _not_relayed(operation, "it uses an event stream")
    if service.metadata["signatureVersion"] not in _SIGV4_VERSIONS:
        raise _not_relayed(operation, "it does not take Signature Version 4")
    if "{" in (operation.endpoint or {}).get("hostPrefix", ""):
        raise _not_relayed(operation, "a parameter would choose its host")
    if (operation.endpoint_discovery or {}).get("required"):
        raise _not_relayed(operation, "its host must be discovered by another request")
    try:
        url, schemes = _resolve(service.service_name, region, _fixed_inputs(operation))
    except EndpointResolutionError:
        raise _not_relayed(operation, "a parameter would choose its host") from None
    if not url.startswith("https://"):
        raise _not_relayed(operation, "it is served by an agent on the caller's own machine")
    scheme: dict[str, str] = next((each for each in schemes if each["name"] == "sigv4"), {})
    if schemes and not scheme:
        raise _not_relayed(operation, "it does not take Signature Version 4")
    return Endpoint(url, scheme.get("signingName", service.signing_name), scheme.get("signingRegion", region))


def _fixed_inputs(operation: OperationModel) -> tuple[tuple[str, Any], ...]:
    # S3's apply to special buckets only. Its rules are not told the bucket, and would take every one for such.
    if operation.service_model.service_name == "s3" and "{Bucket}" in operation.http["requestUri"]:
        return ()
    return tuple((each.name, each.value) for each in operation.static_context_parameters)


@lru_cache(ENDPOINTS_CACHED_MAX)
def _resolve(service: str, region: str, inputs: tuple[tuple[str, Any], ...]) -> tuple[str, list[dict[str, Any]]]:
    rules = EndpointProvider(load_service_file(service, "endpoint-rule-set-1"), load_file("partitions"))
    found = rules.resolve_endpoint(Region=region, **dict(inputs))
    return found.url, found.properties.get("authSchemes", [])


def _not_relayed(operation: OperationModel, cause: str) -> ApiError:
    return invalid_field("operation", f"{operation.name} cannot be relayed, because {cause}.")
