"""What a provider's event, or a search of its records, says about one message."""

from dataclasses import dataclass
from typing import Literal

# Every kind but "hint" proves that the provider accepted the message, whatever became of it afterwards.
Kind = Literal["accepted", "delayed", "delivered", "undelivered", "bounced", "complained", "hint"]


@dataclass(frozen=True, slots=True)
class Evidence:
    kind: Kind
    # The same each time that the provider repeats this event.
    event_id: str
    # At least one of the two. Without our id, the provider's finds a call whose reply did arrive.
    operation_id: str | None = None
    message_id: str | None = None
    # The provider's own word for it, such as "HardBounce". Never an address or a message's text.
    status: str | None = None
