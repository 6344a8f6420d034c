"""Each send provider's route, and where its reply keeps the message id."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

Provider = Literal["ses", "postmark", "resend", "twilio", "telnyx", "aws"]


class SendRoute(NamedTuple):
    path: str
    message_id_at: tuple[str, ...] = ("message_id",)

    def message_id(self, document: Any) -> str | None:
        for name in self.message_id_at:
            document = document.get(name) if isinstance(document, dict) else None
        return document if isinstance(document, str) else None


_ROUTES: Mapping[Provider, SendRoute] = {
    "ses": SendRoute("/send/ses"),
    "postmark": SendRoute("/send/postmark"),
    "resend": SendRoute("/send/resend"),
    "twilio": SendRoute("/twilio/sms/send", ("sid",)),
    "telnyx": SendRoute("/telnyx/sms/send", ("data", "id")),
    "aws": SendRoute("/aws/sms/send", ("MessageId",)),
}


def send_route(provider: Provider) -> SendRoute:
    if provider not in _ROUTES:
        raise ValueError(f"Unknown provider {provider!r}. Choose from {', '.join(_ROUTES)}.")
    return _ROUTES[provider]
