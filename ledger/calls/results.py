"""What a call came to, and the sealed answer that is kept for replay."""

import msgspec

from ledger.calls.call import Call
from ledger.calls.states import State
from ledger.store.sealing import Sealer
from schemas.errors import ApiError
from schemas.limits import REPLAY_BYTES_MAX
from schemas.messages import Reply, body_not_retained


class Result(msgspec.Struct, frozen=True):
    """Rendered once, at settlement, so that no later release changes a replay."""

    answer: Reply
    # The provider's own reply, where the answer is the gateway's.
    native: Reply | None = None


class Outcome(msgspec.Struct, frozen=True):
    state: State
    reason: str | None = None
    result: Result | None = None
    message_id: str | None = None


_decoder = msgspec.msgpack.Decoder(Result)


def seal_result(sealer: Sealer, call: Call, result: Result) -> bytes:
    return sealer.seal(msgspec.msgpack.encode(result), f"call/{call.id}/result")


def open_result(sealer: Sealer, call: Call) -> Result:
    if call.sealed_result is None:
        message = "The operation has settled, and its result has since been erased."
        raise ApiError("result_not_retained", message, operation_id=call.id, state=call.state)
    return _decoder.decode(sealer.unseal(call.sealed_result, f"call/{call.id}/result"))


def seal_text(sealer: Sealer, call: Call, what: str, text: str) -> bytes:
    return sealer.seal(text.encode(), f"call/{call.id}/{what}")


def open_text(sealer: Sealer, call: Call, what: str, sealed: bytes | None) -> str | None:
    return None if sealed is None else sealer.unseal(sealed, f"call/{call.id}/{what}").decode()


def open_message_id(sealer: Sealer, call: Call) -> str | None:
    return open_text(sealer, call, "message-id", call.sealed_message_id)


def seal_payload(sealer: Sealer, call_id: str, payload: bytes) -> bytes:
    return sealer.seal(payload, f"call/{call_id}/payload")


def open_payload(sealer: Sealer, call_id: str, sealed: bytes) -> bytes:
    return sealer.unseal(sealed, f"call/{call_id}/payload")


def replayable(call: Call, result: Result) -> Result:
    """`result`, with a notice in the place of any body too large to keep."""

    def shrink(reply: Reply) -> Reply:
        return reply if len(reply.body) <= REPLAY_BYTES_MAX else body_not_retained(call.id, call.state, reply.status)

    return Result(shrink(result.answer), result.native and shrink(result.native))
