"""The one way in for every write, alone or in a Batch."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from google.protobuf.message import Message

from threadd import v1
from threadd.common.errors import Error, InvalidInput, Reason, failure
from threadd.common.limits import KIB
from threadd.daemon.core import state
from threadd.daemon.core.archive import load
from threadd.daemon.core.artifacts import references
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.idempotency import IdempotentStep, idempotent
from threadd.daemon.core.records.write import write_records
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import create, delete, fork, leases, update
from threadd.daemon.core.turns import append, truncate
from threadd.daemon.storage.engine import Writer

T = TypeVar("T")
log = logging.getLogger(__name__)

RULES: Mapping[type[Message], Callable[[Call, Any], Step[Message]]] = {
    v1.CreateRequest: create.create,
    v1.GetByRequest: create.get_by,
    v1.UpdateRequest: update.update,
    v1.DeleteRequest: delete.delete,
    v1.EraseRequest: delete.erase,
    v1.AppendRequest: append.append,
    v1.TruncateRequest: truncate.truncate,
    v1.LockRequest: leases.lock,
    v1.RenewRequest: leases.renew,
    v1.UnlockRequest: leases.unlock,
    v1.SetStateRequest: state.set_state,
    v1.CreateForkRequest: fork.create_fork,
    v1.ReleaseArtifactRequest: references.release,
    v1.WriteRecordsRequest: write_records,
    v1.LoadRequest: load.load,
}

# A larger request is prepared off the event loop.
_INLINE_BYTES = 128 * KIB
_SLICE_SECONDS = 0.001
# A small call needs about eight iterations of the event loop. Yield that often, so that it can
# finish while a large batch is prepared.
_YIELDS_PER_PAUSE = 8
# A Batch's reply keeps this much room for each write, in case that write fails.
_ERROR_BYTES = KIB


async def write(store: Store, namespace: str, request: Message) -> Message:
    call = Call(namespace, store.limits)
    return await store.write(await _prepared(request, lambda: _prepare(call, request)))


async def get_by(store: Store, namespace: str, request: v1.GetByRequest) -> Message:
    if request.create:
        return await write(store, namespace, request)
    return await store.read(create.look_up, Call(namespace, store.limits), request)


async def batch(store: Store, namespace: str, request: v1.BatchRequest) -> v1.BatchResponse:
    call = Call(namespace, store.limits)
    store.limits.check("max_batch_writes", len(request.writes), "the number of writes")
    steps = await _prepare_batch(call, request)
    if request.atomic:
        return await store.write(_all_or_none, call, steps)

    # The engine gets each write by itself, and commits them in order, in groups.
    share = _ReplyRoom(call, len(steps))
    pending = [store.write(share.guard(index, step)) for index, step in enumerate(steps)]
    outcomes = await asyncio.gather(*pending, return_exceptions=True)
    for outcome in outcomes:
        # Which writes happened is unknown, so the caller must send them all again.
        if isinstance(outcome, Error) and outcome.reason == Reason.UNAVAILABLE:
            raise outcome
    return v1.BatchResponse(results=map(_result, outcomes))


async def _prepared(request: Message, prepare: Callable[[], T]) -> T:
    return prepare() if request.ByteSize() <= _INLINE_BYTES else await asyncio.to_thread(prepare)


async def _prepare_batch(call: Call, request: v1.BatchRequest) -> list[Step[v1.WriteResult]]:
    """Prepare in slices on the event loop. In a thread, small writes would fight it for the GIL."""
    if request.ByteSize() <= _INLINE_BYTES:
        return [_in_batch(call, item) for item in request.writes]
    steps, pause_at = [], time.monotonic() + _SLICE_SECONDS
    for item in request.writes:
        steps.append(await _prepared(item, partial(_in_batch, call, item)))
        if time.monotonic() > pause_at:
            for _ in range(_YIELDS_PER_PAUSE):
                await asyncio.sleep(0)
            pause_at = time.monotonic() + _SLICE_SECONDS
    return steps


def _prepare(call: Call, request: Message) -> IdempotentStep:
    return idempotent(call, request, RULES[type(request)](call, request))


def _in_batch(call: Call, item: v1.Write) -> Step[v1.WriteResult]:
    """The write's step. One that cannot be prepared fails when its turn comes."""
    name = item.WhichOneof("request")
    try:
        if name is None:
            raise InvalidInput("the write is empty, or of a kind that this daemon does not know")
        step = _prepare(call, getattr(item, name))
    except Error as error:
        return _failing(error)
    field: str = name
    return lambda txn: v1.WriteResult(**{field: step(txn)})  # type: ignore[arg-type]


def _failing(error: Error) -> Step[v1.WriteResult]:
    def step(txn: Writer) -> v1.WriteResult:
        raise error

    return step


def _all_or_none(txn: Writer, call: Call, steps: list[Step[v1.WriteResult]]) -> v1.BatchResponse:
    response, room = v1.BatchResponse(), _ReplyRoom(call, len(steps))
    for index, step in enumerate(txn.prefetch(steps, lambda txn, step: step(txn))):
        try:
            # The savepoint gives the write its own `now`, which sort orders and keys rely on.
            with txn.savepoint():
                response.results.append(room.guard(index, step)(txn))
        except Error as error:
            metadata = {**error.metadata, "index": str(index)}
            raise failure(error.reason, f"writes[{index}]: {error}", **metadata) from None
    return response


class _ReplyRoom:
    """Fails, and so undoes, the write whose reply would make the Batch's too large."""

    def __init__(self, call: Call, count: int) -> None:
        self._limits = call.limits
        # Sizes are kept by index, so that a write that the engine reruns is counted once.
        self._sizes = [0] * count
        self._used = 0
        self._reserve = min(count * _ERROR_BYTES, call.limits.max_request_bytes // 4)

    def guard(self, index: int, step: Step[v1.WriteResult]) -> Step[v1.WriteResult]:
        def guarded(txn: Writer) -> v1.WriteResult:
            self._used -= self._sizes[index]
            self._sizes[index] = 0
            result = step(txn)
            size = result.ByteSize()
            if self._used:
                total = self._used + size + self._reserve
                self._limits.check("max_request_bytes", total, "the Batch's reply")
            self._used += size
            self._sizes[index] = size
            return result

        return guarded


def _result(outcome: v1.WriteResult | BaseException) -> v1.WriteResult:
    if isinstance(outcome, v1.WriteResult):
        return outcome
    if not isinstance(outcome, Error):
        log.error("a write in a Batch failed", exc_info=outcome)
        outcome = Error("the daemon failed; its log says more")
    error = v1.Error(reason=outcome.reason, message=str(outcome), metadata=outcome.metadata)
    return v1.WriteResult(error=error)
