"""Batch: many writes in one call, each succeeding or failing alone, or else all together."""

import logging
import time
from dataclasses import dataclass

from google.protobuf.message import Message

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import Error, InvalidInput, Reason, failure
from threadd.common.limits import KIB
from threadd.daemon import heap, tasks
from threadd.daemon.core import paging, write
from threadd.daemon.core.call import Call
from threadd.daemon.core.idempotency import IdempotentStep, canonical
from threadd.daemon.core.store import Store
from threadd.daemon.storage.engine import Writer

log = logging.getLogger(__name__)

# A Batch's reply keeps this much room for each write, in case that write fails.
_ERROR_BYTES = KIB
# The tags and lengths around one write's reply take at most this much.
_FRAMING_BYTES = 10


@dataclass(slots=True)
class _Room:
    """How much of the Batch's reply is taken, and how much is set aside for errors."""

    reserved: int
    used: int = 0


@dataclass(slots=True)
class _Write:
    """One write's step. It fails, and so is undone, if its reply would not fit in the Batch's."""

    # The name of its field in Write, and in WriteResult.
    name: str
    # A write that could not be prepared fails when its turn comes.
    step: IdempotentStep | Error
    room: _Room
    size: int = 0

    def __call__(self, txn: Writer) -> Message:
        if isinstance(self.step, Error):
            raise self.step
        room = self.room
        room.used, self.size = room.used - self.size, 0  # The engine may be rerunning this step.
        reply, size = self.step.run(txn)
        size += _FRAMING_BYTES
        if room.used:
            total = room.used + size + room.reserved
            self.step.call.limits.check("max_request_bytes", total, "the Batch's reply")
        room.used, self.size = room.used + size, size
        return reply


async def batch(store: Store, namespace: str, request: v1.BatchRequest) -> v1.BatchResponse:
    limits, count = store.limits, len(request.writes)
    limits.check("max_batch_writes", count, "the number of writes")
    room = _Room(min(count * _ERROR_BYTES, limits.max_request_bytes // 4))
    writes = [_Write(*each, room) for each in await _prepare_all(Call(namespace, limits), request)]
    outcomes = await (
        store.write(_all_or_none, writes) if request.atomic else store.engine.write_each(writes)
    )
    response = v1.BatchResponse()
    add_result = response.results.add
    for done, (each, outcome) in enumerate(zip(writes, outcomes, strict=True), 1):
        if done % paging.PAGE_ITEMS == 0:
            await tasks.pause()
        if not isinstance(outcome, BaseException):
            getattr(add_result(), each.name).CopyFrom(outcome)
        elif isinstance(outcome, Error) and outcome.reason == Reason.UNAVAILABLE:
            raise outcome  # Which writes happened is unknown, so the caller must send all again.
        else:
            add_result(error=error_message(outcome))
    await tasks.empty(writes)
    await tasks.empty(outcomes)
    return response


def error_message(error: BaseException) -> v1.Error:
    """A failure as a message, for where no gRPC status can report it."""
    if not isinstance(error, Error):
        log.error("a call failed", exc_info=error)
        error = Error("the daemon failed; its log says more")
    message = jsontext.well_formed(str(error))
    return v1.Error(reason=error.reason, message=message, metadata=error.metadata)


async def _prepare_all(
    call: Call, request: v1.BatchRequest
) -> list[tuple[str, IdempotentStep | Error]]:
    """Prepare in slices on the event loop. In a thread, small writes would fight it for the GIL."""
    prepared, pause_at = [], time.monotonic() + tasks.SLICE_SECONDS
    for item in request.writes:
        name = item.WhichOneof("request") or ""
        sent = canonical(each := getattr(item, name) if name else item)
        if write.is_quick(each, sent):
            prepared.append((name, _prepare(call, each, sent)))
        else:
            prepared.append((name, await tasks.in_thread(_prepare, call, each, sent)))
            await heap.warm_up(len(sent))
        if time.monotonic() > pause_at:
            await tasks.pause()
            pause_at = time.monotonic() + tasks.SLICE_SECONDS
    return prepared


def _prepare(call: Call, request: Message, sent: bytes) -> IdempotentStep | Error:
    if isinstance(request, v1.Write):
        return InvalidInput("the write is empty, or of a kind that this daemon does not know")
    try:
        return write.prepare(call, request, sent)
    except Error as error:
        return error


def _all_or_none(txn: Writer, writes: list[_Write]) -> list[Message | BaseException]:
    replies: list[Message | BaseException] = []
    for index, each in enumerate(txn.prefetch(writes, _look_ahead)):
        try:
            # The savepoint gives the write its own `now`, which sort orders and keys rely on.
            with txn.savepoint():
                replies.append(each(txn))
        except Error as error:
            metadata = {**error.metadata, "index": str(index)}
            raise failure(error.reason, f"writes[{index}]: {error}", **metadata) from None
    return replies


def _look_ahead(txn: Writer, each: _Write) -> None:
    if not isinstance(each.step, Error):
        each.step(txn)
