"""What some services need beyond their models. botocore has a handler for each such custom.

Only those listed run. Of the rest, some invent a token, presign a URL with our credential, or change the host.
"""

from typing import Any

from botocore.handlers import BUILTIN_HANDLERS
from botocore.hooks import EventAliaser, HierarchicalEmitter
from botocore.model import OperationModel

HANDLER_NAMES = frozenset(
    {
        *("handle_copy_source_param", "sse_md5", "copy_source_sse_md5", "escape_xml_payload"),
        *("add_glacier_version", "add_glacier_checksums", "add_accept_header"),
        *("base64_encode_user_data", "fix_route53_ids", "inject_api_version_header_if_needed"),
        *("parse_get_bucket_location", "json_decode_policies", "json_decode_template_body", "decode_console_output"),
    }
)

_events = EventAliaser(HierarchicalEmitter())
for _event, _handler, *_ in BUILTIN_HANDLERS:
    if getattr(_handler, "__name__", None) in HANDLER_NAMES:
        _events.register(_event, _handler)


def apply_customs(stage: str, operation: OperationModel, **arguments: Any) -> None:
    """The handlers change their arguments in place."""
    service_id = operation.service_model.service_id.hyphenize()
    _events.emit(f"{stage}.{service_id}.{operation.name}", model=operation, **arguments)
