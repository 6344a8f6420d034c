"""Accepts a message: its timeline event and its input commit together."""

from functools import partial
from typing import Any

import msgspec
from sqlalchemy import bindparam, select, update

from ledger.agents.authority import Agent, Asked, require_active
from ledger.agents.contacts import check_sender
from ledger.agents.inputs import add_input
from ledger.agents.tables import timeline_events, timelines
from ledger.agents.timeline import cursor_of, event_identity
from ledger.retry.receipts import Receipt
from ledger.retry.work import Done, Work
from ledger.store.clock import iso, new_id
from ledger.store.reading import Reader
from ledger.store.wakeups import announce_soon
from schemas.agents import plain_address
from schemas.documents import dump_json
from schemas.errors import ApiError, invalid_field

_LOCK = select(timelines.c.length).where(timelines.c.agent_id == bindparam("agent")).with_for_update()
_SAVE = update(timelines).where(timelines.c.agent_id == bindparam("agent"))


def post_message(work: Work, asked: Asked) -> Done:
    fields, profile = asked.fields, asked.agent.profile(work)
    require_active(asked.agent)
    if cause := _wrong_recipient(profile, fields):
        raise invalid_field("recipient", cause)
    check_sender(work, asked, profile, fields["channel"], fields["sender"])
    message = {
        "channel": fields["channel"],
        "bodyText": fields["body"],
        "subject": fields.get("subject") or None,
        "senderAddress": plain_address(fields["channel"], fields["sender"]),
        "recipientAddress": profile["addresses"].get(fields["channel"]),
        "sourceKind": "api",
        "metadata": fields.get("metadata") or {},
    }
    message_id, event = accept_message(work, asked.agent, message)
    return Done(201, {"event": msgspec.Raw(event)}, {"message_id": message_id})


def check_message_replay(reader: Reader, asked: Asked, receipt: Receipt) -> None:
    profile, sent = asked.agent.profile(reader), asked.fields
    if _wrong_recipient(profile, sent):
        raise ApiError("forbidden", "The message's recipient is no longer this agent's address.")
    check_sender(reader, asked, profile, sent["channel"], sent["sender"])


def accept_message(work: Work, agent: Agent, message: dict[str, Any]) -> tuple[str, bytes]:
    """Its id, and its event as JSON. Nothing may refuse the write after this, since a position has been taken."""
    message_id, position, timestamp = new_id(), work.tally(_Positions).take(agent.id), iso(work.now)
    place = {"cursor": cursor_of(position, message_id), "timestamp": timestamp}
    event = dump_json(
        {"kind": "message", **place, "message": {"id": message_id, **place, "isOutbound": False, **message}}
    )
    sealed = work.store.sealer.seal(event, event_identity(agent.id, position))
    work.append(
        timeline_events, agent_id=agent.id, position=position, id=message_id, size=len(event), sealed_event=sealed
    )
    add_input(work, message_id, agent.organization_id, agent.id, position)
    return message_id, event


def _wrong_recipient(profile: dict[str, Any], fields: dict[str, Any]) -> str | None:
    channel, recipient = fields["channel"], (fields.get("recipient") or "").strip()
    own = profile["addresses"].get(channel)
    if own is None:
        return f"The agent has no {channel} address." if recipient or channel == "sms" else None
    return "This is not the agent's address." if recipient and plain_address(channel, recipient) != own else None


class _Positions:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._lengths: dict[str, int] = {}

    def take(self, agent_id: str) -> int:
        if agent_id not in self._lengths:
            self._lengths[agent_id] = self._work.connection.execute(_LOCK, {"agent": agent_id}).scalar_one()
            self._work.after_commit(partial(announce_soon, self._work.store, agent_id))
        self._lengths[agent_id] += 1
        return self._lengths[agent_id]

    def save(self) -> None:
        self._work.connection.execute(
            _SAVE, [{"agent": name, "length": length} for name, length in self._lengths.items()]
        )
