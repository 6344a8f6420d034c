"""The descriptions of AWS's services that come with botocore, with few enough in memory at once."""

import sys
import threading
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from botocore.loaders import Loader
from botocore.model import OperationModel, OperationNotFoundError, ServiceModel

from schemas.errors import invalid_field

SERVICES_CACHED_MAX = 16

_DATA = Path(Loader.BUILTIN_DATA_PATH)
# Reading a large model briefly takes several times its final size, so a burst of first calls must share one reading.
_reading = threading.Lock()


def find_operation(service: str, operation: str) -> OperationModel:
    if service not in service_names():
        raise invalid_field("service", f"AWS has no service {service}. Use botocore's name, such as secretsmanager.")
    with _reading:
        model = service_model(service)
    try:
        return model.operation_model(operation)
    except OperationNotFoundError:
        raise invalid_field("operation", f"{service} has no operation {operation}.") from None


@cache
def service_names() -> frozenset[str]:
    return frozenset(folder.name for folder in _DATA.iterdir() if folder.is_dir())


@lru_cache(SERVICES_CACHED_MAX)
def service_model(service: str) -> ServiceModel:
    return ServiceModel(_compact(load_service_file(service, "service-2")), service)


def load_service_file(service: str, name: str) -> Any:
    newest = max(version.name for version in (_DATA / service).iterdir())
    return load_file(f"{service}/{newest}/{name}")


def load_file(name: str) -> Any:
    # A loader never forgets a file, so none is kept. Its default search path would start in the home directory.
    return Loader([str(_DATA)], include_default_search_paths=False).load_data(name)


def _compact(value: Any) -> Any:
    """Most of a model is prose, and most of the rest is a few repeated words."""
    if isinstance(value, dict):
        return {
            sys.intern(name): _compact(each)
            for name, each in value.items()
            if not (name == "documentation" and isinstance(each, str))
        }
    return sys.intern(value) if isinstance(value, str) else value
