"""The guarantee ONCE: a write's reply is stored with it, and a retry gets that reply."""

import hashlib
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from threadd import v1
from threadd.common.errors import Reason, failure, quoted
from threadd.common.limits import REQUEST_ID_BYTES, check_name
from threadd.daemon.core import paging, times
from threadd.daemon.core.call import Call, Step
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
        key = keys.reply(self.call.namespace, self.request_id)
        # The reply is looked up first, or a retry would conflict with its own success.
        if self.request_id and (value := txn.get(key)) is not None:
            return self._recall(ReplyRow.FromString(value))
        reply = self.step(txn)
        self.call.limits.check("max_request_bytes", reply.ByteSize(), "the reply")
        if self.request_id:
            row = ReplyRow(
                time=txn.now,
                request_digest=self.digest,
                type=reply.DESCRIPTOR.name,
                reply=reply.SerializeToString(),
            )
            txn.put(key, row.SerializeToString())
        return reply

    def _recall(self, earlier: ReplyRow) -> Message:
        if earlier.request_digest != self.digest:
            raise failure(
                Reason.REQUEST_ID_REUSED,
                f"request_id {quoted(self.request_id)} was used for another request;"
                " give each write its own",
            )
        return reply_in(earlier)


def idempotent(
    call: Call, request: Any, step: Step[Message], content: bytes = b""
) -> IdempotentStep:
    """Wrap the request's step. `content` is a digest of any data sent beside the request."""
    check_name(request.request_id, "request_id", REQUEST_ID_BYTES)
    digest = hashlib.sha256(request.DESCRIPTOR.name.encode() + content)
    if request.request_id:
        digest.update(request.SerializeToString(deterministic=True))
    return IdempotentStep(call, request.request_id, digest.digest()[:16], step)


def reply_in(row: ReplyRow) -> Message:
    reply: Message = getattr(v1, row.type).FromString(row.reply)
    return reply


async def forget_old_replies(engine: Engine) -> None:
    """The scan is a separate read, since in a write it would conflict with every other one."""

    def forget(txn: Writer, old: list[bytes]) -> None:
        for rest in old:
            txn.delete(keys.REPLY + rest)

    cutoff = await engine.read(lambda txn: txn.now) - REMEMBERED_FOR
    async for page in paging.scan(engine, keys.REPLY):
        if old := [rest for rest, value in page if ReplyRow.FromString(value).time < cutoff]:
            await engine.write(forget, old)
