"""Messages in Twilio's list that look like a send of ours. Two equal texts cannot be told apart, so none is proof."""

import re
from email.utils import parsedate_to_datetime
from typing import Any

from schemas.evidence import Evidence
from workers.providers.base import Payload
from workers.providers.json_api import status_word, storable_id

HINTS_MAX = 3


def read_hints(messages: list[Payload], payload: Payload, operation_id: str, since_ms: int) -> list[Evidence]:
    """Those created soonest after the send began."""
    created = [(_created_at(message), message) for message in messages if _resembles(message, payload)]
    hints = [
        Evidence("hint", sid, operation_id, sid, status_word(message.get("status")))
        for seconds, message in sorted(created, key=lambda pair: pair[0])
        # Twilio gives whole seconds.
        if seconds >= since_ms // 1000 and (sid := storable_id(message.get("sid")))
    ]
    return hints[:HINTS_MAX]


def _resembles(message: Payload, payload: Payload) -> bool:
    # Twilio chooses the sender for a Messaging Service, and writes the body of a template.
    return (
        message.get("direction") != "inbound"
        and _same_address(message.get("to"), payload["To"])
        and ("From" not in payload or _same_address(message.get("from"), payload["From"]))
        and ("Body" not in payload or message.get("body") == payload["Body"])
    )


def _same_address(listed: Any, given: str) -> bool:
    """Twilio lists a number in E.164, however it was written."""
    return isinstance(listed, str) and (listed == given or listed.endswith(re.sub(r"[ ().-]", "", given)))


def _created_at(message: Payload) -> float:
    try:
        return parsedate_to_datetime(str(message.get("date_created"))).timestamp()
    except (ValueError, OverflowError):
        return -1
