"""Twilio's status callbacks: a form, signed together with the URL that it was posted to."""

import hmac
from base64 import b64encode
from urllib.parse import urlsplit

from schemas.accounts import Account
from schemas.documents import parse_form
from schemas.evidence import Evidence, Kind
from workers.providers.base import Ask
from workers.providers.callback_urls import read_url_stamp
from workers.providers.events.callback import Callback, UnverifiedError, configured, evidence, same_secret, verifying
from workers.providers.twilio import CALLBACK_RETRIES

# An inbound message is "receiving" or "received".
KINDS: dict[str, Kind] = {
    **dict.fromkeys(("accepted", "scheduled", "queued", "sending", "sent", "partially_delivered", "read"), "accepted"),
    "delivered": "delivered",
    **dict.fromkeys(("undelivered", "failed", "canceled"), "undelivered"),
}
DEFAULT_PORTS = {"http": 80, "https": 443}


def read_event(callback: Callback, account: Account, ask: Ask) -> Evidence | None:
    with verifying():
        form = parse_form(callback.body)
        _verify(callback, form, account)
    sid, status = (form.get(name, [""])[0] for name in ("MessageSid", "MessageStatus"))
    token = account.credentials.get("auth_token")
    return evidence(
        KINDS.get(status),
        event_id=f"{sid}:{status}",
        operation_id=read_url_stamp(callback.query, token) if token else None,
        message_id=sid,
        status=status,
    )


def _verify(callback: Callback, form: dict[str, list[str]], account: Account) -> None:
    if account.callback_url is None:
        raise UnverifiedError("no_public_url")
    # This header means that a webhook rule has put a shared key in the auth token's place.
    settings = callback.headers.get("x-twilio-webhooks-signature-settings", "")
    key = configured(account, "webhook_shared_key" if settings else "auth_token").encode()
    algorithm = "sha256" if "HMAC_SHA256" in settings.upper() else "sha1"
    fields = "".join(name + value for name in sorted(form) for value in sorted(set(form[name])))
    signatures = (
        b64encode(hmac.digest(key, (url + fields).encode(), algorithm)).decode()
        for url in _spellings(account.callback_url, callback.query)
    )
    if not any(same_secret(callback.headers.get("x-twilio-signature", ""), each) for each in signatures):
        raise UnverifiedError("bad_signature")


def _spellings(callback_url: str, query: str) -> list[str]:
    """Twilio signs the port or leaves it out, and does not say whether it signs the fragment."""
    url = urlsplit(callback_url)._replace(query=query)
    host = url.netloc.removesuffix(f":{url.port}")
    hosts = (host, f"{host}:{url.port or DEFAULT_PORTS[url.scheme]}")
    return [url._replace(netloc=each).geturl() + fragment for each in hosts for fragment in ("", CALLBACK_RETRIES)]
