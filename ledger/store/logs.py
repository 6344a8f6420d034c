"""JSON logs, on standard error, that hold ids only."""

import logging
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import structlog


class _Stderr:
    def _write(self, line: str) -> None:
        # A closed pipe or a full disk must not end a thread, or lose an outcome that is waiting to be recorded.
        with suppress(OSError, ValueError):
            sys.stderr.write(f"{line}\n")

    info = warning = error = _write


log: structlog.typing.FilteringBoundLogger = structlog.wrap_logger(
    _Stderr(),
    processors=[
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.JSONRenderer(),
    ],
    wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
).bind()

# urllib3's warnings quote the URLs and headers of providers' replies.
logging.getLogger("urllib3").setLevel(logging.CRITICAL)


def describe(error: BaseException) -> dict[str, Any]:
    """An exception's type and place. Its message is left out, because it may quote a payload."""
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    return {
        "error": type(error.__cause__ or error).__name__,
        "at": [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames],
    }
