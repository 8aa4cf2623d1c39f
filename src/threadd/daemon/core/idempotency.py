"""The guarantee ONCE: a write's reply is stored with it, and a retry gets that reply."""

import hashlib
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from threadd import v1
from threadd.common.errors import Reason, failure, quoted
from threadd.common.limits import REQUEST_ID_BYTES, check_name
from threadd.daemon import heap
from threadd.daemon.core import integrity, paging, times
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.confinement import Confined
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Engine, Writer
from threadd.daemon.storage.rows_pb2 import ReplyRow

REMEMBERED_FOR = 10 * 60 * times.SECOND


@dataclass(slots=True)
class IdempotentStep:
    call: Call
    request_id: str
    digest: bytes
    step: Step[Message]

    def __call__(self, txn: Writer) -> Message:
        return self.run(txn)[0]

    def run(self, txn: Writer) -> tuple[Message, int]:
        """The reply, and its size."""
        key = _key(self.call.namespace, self.request_id) if self.request_id else b""
        # The reply is looked up first, or a retry would conflict with its own success.
        if key and (value := txn.get(key)) is not None:
            earlier = integrity.parse(ReplyRow, value)
            return self._recall(earlier), len(earlier.reply)
        reply = self.step(txn)
        txn.pace()
        serialized = reply.SerializeToString()
        heap.warm(len(serialized), txn.pace)
        self.call.limits.check("max_request_bytes", len(serialized), "the reply")
        if key:
            kind = type(reply).__name__
            row = ReplyRow(time=txn.now, request_digest=self.digest, type=kind, reply=serialized)
            txn.put(key, row.SerializeToString())
        return reply, len(serialized)

    def _recall(self, earlier: ReplyRow) -> Message:
        if earlier.request_digest != self.digest:
            raise failure(
                Reason.REQUEST_ID_REUSED,
                f"request_id {quoted(self.request_id)} was used for another request;"
                " give each write its own",
            )
        return reply_in(earlier)


def _key(namespace: str, request_id: str) -> bytes:
    """Each confinement has request ids of its own, so that no one replays another's reply."""
    if isinstance(namespace, Confined):
        request_id += keys.digest(f"{namespace.thread_uid}:{namespace.user}").hex()
    return keys.reply(namespace, request_id)


def canonical(request: Message) -> bytes:
    """The bytes by which a retry is recognized, however its client ordered the maps."""
    return request.SerializeToString(deterministic=True)


def idempotent(
    call: Call, request: Any, step: Step[Message], sent: bytes | None = None
) -> IdempotentStep:
    """Wrap the request's step. `sent` is all that the caller sent, by default in the request."""
    if not (request_id := request.request_id):
        return IdempotentStep(call, "", b"", step)
    check_name(request_id, "request_id", REQUEST_ID_BYTES)
    digest = hashlib.sha256(type(request).__name__.encode())
    digest.update(canonical(request) if sent is None else sent)
    return IdempotentStep(call, request_id, digest.digest()[:16], step)


def reply_in(row: ReplyRow) -> Message:
    if not (row.type.endswith("Response") and hasattr(v1, row.type)):
        raise integrity.damaged("a remembered reply has no type")
    reply: Message = integrity.parse(getattr(v1, row.type), row.reply)
    return reply


async def forget_old_replies(engine: Engine) -> None:
    """The scan is a separate read, since in a write it would conflict with every other one."""

    def forget(txn: Writer, old: list[bytes]) -> None:
        for rest in old:
            txn.delete(keys.REPLY + rest)

    cutoff = await engine.read(lambda txn: txn.now) - REMEMBERED_FOR
    async for page in paging.scan(engine, keys.REPLY):
        if old := [rest for rest, value in page if _time_of(value) < cutoff]:
            await engine.write(forget, old)


def _time_of(value: bytes) -> int:
    """A damaged reply counts as old, since it can answer no retry."""
    row = integrity.unless_damaged(integrity.parse, ReplyRow, value)
    return 0 if row is None else row.time
