"""The email backend."""

import logging
from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend

from onceward_client.client import Client
from onceward_client.django.mail import read_mail
from onceward_client.django.payloads import PAYLOADS
from onceward_client.errors import OncewardError
from onceward_client.keys import take_key

log = logging.getLogger(__name__)


class EmailBackend(BaseEmailBackend):
    """`settings.ONCEWARD_EMAIL` holds `provider` and the arguments of `Client`. `get_connection` can override each."""

    def __init__(self, fail_silently: bool = False, **overrides: Any) -> None:
        super().__init__(fail_silently=fail_silently)
        options = {**getattr(settings, "ONCEWARD_EMAIL", {}), **overrides}
        self._provider: Any = options.get("provider")
        if self._provider not in PAYLOADS or not {"base_url", "credential"} <= options.keys():
            raise ImproperlyConfigured(
                f"ONCEWARD_EMAIL needs base_url, credential and provider ({', '.join(PAYLOADS)})."
            )
        # Django also passes its SMTP arguments.
        names = ("base_url", "credential", "timeout", "retry_for")
        self._client = Client(**{name: options[name] for name in names if name in options})
        self._is_open = False

    def open(self) -> bool:
        was_open, self._is_open = self._is_open, True
        return not was_open

    def close(self) -> None:
        self._is_open = False
        self._client.close()

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        # All are prepared first, so that a mistake in one does not leave the batch half sent.
        sends = [self._prepare(message) for message in email_messages if message.recipients()]
        opened_here = self.open()
        try:
            return sum(self._send(payload, key) for payload, key in sends)
        finally:
            if opened_here:
                self.close()

    def _prepare(self, message: EmailMessage) -> tuple[dict[str, Any], str | None]:
        mail = read_mail(message)
        return PAYLOADS[self._provider](mail), take_key(required=False) if mail.key is None else mail.key

    def _send(self, payload: dict[str, Any], key: str | None) -> bool:
        try:
            self._client.send(self._provider, payload, key=key)
        except OncewardError as error:
            if not self.fail_silently:
                raise
            # Not the error's message, which may quote an address. An error here would mail the admins, and recur.
            log.warning("Email not confirmed: %s, retry %s, operation %s", error.code, error.retry, error.operation_id)
            return False
        return True
