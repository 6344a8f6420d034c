"""Resend's webhooks: Standard Webhooks, under Svix's header names."""

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

from schemas.accounts import Account
from schemas.evidence import Evidence, Kind
from workers.providers.base import Ask
from workers.providers.events.callback import Callback, configured, evidence, verifying
from workers.providers.json_api import dig, objects, read_object
from workers.providers.stamps import read_stamp

KINDS: dict[str, Kind] = {
    "email.sent": "accepted",
    "email.scheduled": "accepted",
    "email.opened": "accepted",
    "email.clicked": "accepted",
    "email.delivery_delayed": "delayed",
    "email.delivered": "delivered",
    "email.failed": "undelivered",
    "email.suppressed": "undelivered",
    "email.bounced": "bounced",
    "email.complained": "complained",
}


def read_event(callback: Callback, account: Account, ask: Ask) -> Evidence | None:
    headers = {f"webhook-{name}": callback.headers.get(f"svix-{name}", "") for name in ("id", "timestamp", "signature")}
    with verifying(WebhookVerificationError, EmptyWebhookSecretError):
        Webhook(configured(account, "webhook_secret")).verify(callback.body, headers, json_parse=False)
    event = read_object(callback.body)
    tags = dig(event, "data", "tags")
    if isinstance(tags, list):
        tags = {str(tag.get("name")): tag.get("value") for tag in objects(tags)}
    return evidence(
        KINDS.get(str(event.get("type"))),
        event_id=headers["webhook-id"],
        operation_id=read_stamp(tags),
        message_id=dig(event, "data", "email_id"),
        status=event.get("type"),
    )
