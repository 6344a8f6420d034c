"""For each provider: do an account's credentials work, and can its unknown sends settle by themselves?"""

from collections.abc import Callable, Iterator, Mapping

from schemas.accounts import Account
from workers.providers.checkups import aws_sms, postmark, resend, ses, telnyx, twilio
from workers.providers.checkups.findings import Finding, Probe

CHECKUPS: Mapping[str, Callable[[Account, Probe], Iterator[Finding]]] = {
    "ses": ses.check,
    "postmark": postmark.check,
    "resend": resend.check,
    "twilio": twilio.check,
    "telnyx": telnyx.check,
    "aws": aws_sms.check,
}
