"""Each provider's callbacks: a reader verifies one by the provider's own scheme, then says what it proves."""

from collections.abc import Callable, Mapping

from schemas.accounts import Account
from schemas.evidence import Evidence
from workers.providers.base import Ask
from workers.providers.events import aws_sms, postmark, resend, ses, telnyx, twilio
from workers.providers.events.callback import Callback

# Raises `UnverifiedError`, or gives None for a genuine callback that says nothing about a message that was sent.
Reader = Callable[[Callback, Account, Ask], Evidence | None]

EVENT_READERS: Mapping[str, Reader] = {
    "ses": ses.read_event,
    "postmark": postmark.read_event,
    "resend": resend.read_event,
    "twilio": twilio.read_event,
    "telnyx": telnyx.read_event,
    "aws": aws_sms.read_event,
}
