"""The email and SMS providers, by name."""

from collections.abc import Mapping

from workers.providers.aws_sms import AwsSms
from workers.providers.base import SendProvider
from workers.providers.postmark import Postmark
from workers.providers.resend import Resend
from workers.providers.ses import Ses
from workers.providers.telnyx import Telnyx
from workers.providers.twilio import Twilio

SEND_PROVIDERS: Mapping[str, SendProvider] = {
    provider.name: provider for provider in (Ses(), Postmark(), Resend(), Twilio(), Telnyx(), AwsSms())
}
