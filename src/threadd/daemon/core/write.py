"""The one way in for every write: it finds the rule, and makes the rule's step idempotent."""

from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf.message import Message

from threadd import v1
from threadd.daemon import heap, tasks
from threadd.daemon.core import state
from threadd.daemon.core.annotations.annotate import annotate
from threadd.daemon.core.archive import load
from threadd.daemon.core.artifacts import references
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.idempotency import IdempotentStep, canonical, idempotent
from threadd.daemon.core.inbox.calls import accept, enqueue
from threadd.daemon.core.records.write import write_records
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import create, delete, fork, leases, update
from threadd.daemon.core.turns import append, truncate

RULES: Mapping[type[Message], Callable[[Call, Any], Step[Message]]] = {
    v1.CreateRequest: create.create,
    v1.GetByRequest: create.get_by,
    v1.UpdateRequest: update.update,
    v1.DeleteRequest: delete.delete,
    v1.EraseRequest: delete.erase,
    v1.AppendRequest: append.append,
    v1.TruncateRequest: truncate.truncate,
    v1.AnnotateRequest: annotate,
    v1.EnqueueRequest: enqueue,
    v1.AcceptRequest: accept,
    v1.LockRequest: leases.lock,
    v1.RenewRequest: leases.renew,
    v1.UnlockRequest: leases.unlock,
    v1.SetStateRequest: state.set_state,
    v1.CreateForkRequest: fork.create_fork,
    v1.ReleaseArtifactRequest: references.release,
    v1.WriteRecordsRequest: write_records,
    v1.LoadRequest: load.load,
}

# A request that is known to hold few turns may be larger than others, and still be quick.
_FEW_TURNS, _FEW_TURNS_BYTES = 500, 4 * tasks.INLINE_BYTES


async def write(store: Store, namespace: str, request: Message) -> Message:
    call, sent = Call(namespace, store.limits), canonical(request)
    if is_quick(request, sent):
        step = prepare(call, request, sent)
    else:
        step = await tasks.in_thread(prepare, call, request, sent)
        await heap.warm_up(len(sent))
    reply, size = await store.write(step.run)
    await heap.warm_up(size)
    return reply


async def get_by(store: Store, namespace: str, request: v1.GetByRequest) -> Message:
    if request.create:
        return await write(store, namespace, request)
    return await store.read(create.look_up, Call(namespace, store.limits), request)


def is_quick(request: Message, sent: bytes) -> bool:
    """Whether the request may be prepared on the event loop."""
    return len(sent) <= tasks.INLINE_BYTES or (
        len(sent) <= _FEW_TURNS_BYTES and 0 < len(getattr(request, "turns", ())) <= _FEW_TURNS
    )


def prepare(call: Call, request: Message, sent: bytes) -> IdempotentStep:
    """`sent` is the request's `canonical` form, which the caller needed for its size."""
    return idempotent(call, request, RULES[type(request)](call, request), sent)
