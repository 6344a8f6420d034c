"""A message in each email provider's own fields."""

from collections.abc import Callable, Mapping
from email.utils import formataddr, unquote
from typing import Any

from onceward_client.django.mail import Mail

Payload = dict[str, Any]


def _resend(mail: Mail) -> Payload:
    attachments = [
        _present(filename=each.name, content=each.content, content_type=each.content_type, content_id=each.content_id)
        for each in mail.attachments
    ]
    return {"from": mail.sender, "to": mail.to, "subject": mail.subject} | _present(
        cc=mail.cc,
        bcc=mail.bcc,
        reply_to=mail.reply_to,
        text=mail.text,
        html=mail.html,
        headers=mail.headers,
        attachments=attachments,
    )


def _postmark(mail: Mail) -> Payload:
    attachments = [
        _present(
            Name=each.name,
            Content=each.content,
            ContentType=each.content_type,
            ContentID=each.content_id and f"cid:{each.content_id}",
        )
        for each in mail.attachments
    ]
    return _present(
        From=mail.sender,
        To=", ".join(mail.to),
        Cc=", ".join(mail.cc),
        Bcc=", ".join(mail.bcc),
        ReplyTo=", ".join(mail.reply_to),
        Subject=mail.subject,
        TextBody=mail.text,
        HtmlBody=mail.html,
        Headers=_header_list(mail),
        Attachments=attachments,
    )


def _ses(mail: Mail) -> Payload:
    """With no sender, because the operator sets that."""
    attachments = [
        _present(
            FileName=each.name,
            RawContent=each.content,
            ContentType=each.content_type,
            ContentId=each.content_id,
            ContentDisposition="INLINE" if each.content_id else "ATTACHMENT",
            ContentTransferEncoding="BASE64",
        )
        for each in mail.attachments
    ]
    simple = _present(
        Subject=_ses_text(mail.subject),
        Body=_present(Text=mail.text and _ses_text(mail.text), Html=mail.html and _ses_text(mail.html)),
        Headers=_header_list(mail),
        Attachments=attachments,
    )
    to, cc, bcc, reply_to = (list(map(_seven_bit, each)) for each in (mail.to, mail.cc, mail.bcc, mail.reply_to))
    destination = _present(ToAddresses=to, CcAddresses=cc, BccAddresses=bcc)
    return _present(Destination=destination, ReplyToAddresses=reply_to, Content={"Simple": simple})


def _ses_text(text: str) -> Payload:
    return {"Data": text} if text.isascii() else {"Data": text, "Charset": "UTF-8"}


def _seven_bit(mailbox: str) -> str:
    """SES does not encode a display name itself."""
    name, _, address = mailbox.rpartition("<")
    return mailbox if name.isascii() else formataddr((unquote(name.strip()), address.rstrip("> ")))


def _header_list(mail: Mail) -> list[Payload]:
    return [{"Name": name, "Value": value} for name, value in mail.headers.items()]


def _present(**fields: Any) -> Payload:
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


PAYLOADS: Mapping[str, Callable[[Mail], Payload]] = {"resend": _resend, "postmark": _postmark, "ses": _ses}
