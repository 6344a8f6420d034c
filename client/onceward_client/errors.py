"""One exception for each thing that a caller can do next."""

from collections.abc import Mapping
from typing import Any, ClassVar


class OncewardError(Exception):
    """A request that did not succeed. The subclass says what to do about it."""

    retry: ClassVar[str]

    def __init__(
        self,
        code: str,
        message: str,
        *,
        status: int | None = None,
        operation_id: str | None = None,
        state: str | None = None,
        fields: Mapping[str, list[str]] | None = None,
        retry_after: float | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        in_doubt: bool = False,
    ) -> None:
        # Pickle rebuilds an exception from these two, and job queues pickle their failures.
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.status = status
        self.operation_id = operation_id
        self.state = state
        self.fields = dict(fields or {})
        self.retry_after = retry_after
        self.body = body
        self.headers = headers or {}
        self.in_doubt = in_doubt

    def __str__(self) -> str:
        operation = f" (operation {self.operation_id})" if self.operation_id else ""
        return f"{self.code}: {self.message}{operation}"


class SameKeyError(OncewardError):
    """Repeat the request unchanged, after `retry_after` seconds."""

    retry = "same_key"


class NewKeyError(OncewardError):
    """The send or write failed for certain. Its key now replays the failure, so another attempt needs another key."""

    retry = "new_key"


class FixRequestError(OncewardError):
    """The request or the credential is wrong, and this call had no effect."""

    retry = "fix_request"


class ReconcileError(OncewardError):
    """It may have taken effect. Look the operation up; repeating it under another key risks a duplicate."""

    retry = "reconcile"
