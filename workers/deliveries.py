"""Makes one attempt at delivering an event, signed as a Standard Webhook."""

from datetime import UTC, datetime

from standardwebhooks import Webhook

from ledger.deliveries.attempts import Delivery, Report, begin_delivery, end_delivery
from ledger.store.clock import SECOND
from ledger.store.store import Store
from schemas.messages import Request
from workers.outbound.client import HttpClient, NoReplyError, NotSentError, ReplyTooLargeError
from workers.outbound.destinations import may_reach

# Only the status matters.
REPLY_BYTES_MAX = 64 * 1024


def deliver_event(store: Store, delivery_id: str) -> None:
    delivery = begin_delivery(store, delivery_id)
    if delivery is None:
        return
    request = _signed(delivery, store.now())
    try:
        status = store.part(webhook_client).exchange(request, store.settings.provider_timeout_seconds).status
    except ReplyTooLargeError as error:
        status = error.status
    except (NotSentError, NoReplyError) as error:
        end_delivery(store, Report(delivery.id, delivery.attempt, str(error), arrived=False))
        return
    end_delivery(store, Report(delivery.id, delivery.attempt, f"http_{status}", arrived=200 <= status < 300))


def webhook_client(store: Store) -> HttpClient:
    return HttpClient(lambda address: may_reach(address, store.settings.webhook_allow), REPLY_BYTES_MAX)


def _signed(delivery: Delivery, now: int) -> Request:
    """Signed anew for each attempt, since receivers refuse an old timestamp."""
    moment, body = datetime.fromtimestamp(now // SECOND, UTC), delivery.body.decode()
    headers = {
        "content-type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(now // SECOND),
        "webhook-signature": " ".join(
            Webhook(each).sign(delivery.id, moment, body) for each in delivery.destination.secrets(now)
        ),
    }
    return Request("POST", delivery.destination.url, headers, delivery.body)
