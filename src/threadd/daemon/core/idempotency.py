"""ONCE: a retried write gets its first answer. This is the only place that knows how."""

import hashlib
from dataclasses import dataclass
from itertools import islice
from typing import Any

from google.protobuf.message import Message

from threadd import v1
from threadd.common.errors import Reason, failure, quoted
from threadd.common.limits import REQUEST_ID_BYTES, check_name
from threadd.daemon.core import times
from threadd.daemon.core.call import Call, Step
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer
from threadd.daemon.storage.rows_pb2 import ReplyRow

REMEMBERED_FOR = 10 * 60 * times.SECOND
_SLICE = 1000


@dataclass(slots=True)
class Once:
    call: Call
    request_id: str
    digest: bytes
    step: Step[Message]

    def __call__(self, txn: Writer) -> Message:
        key = keys.reply(self.call.namespace, self.request_id)
        # Looked up first, or a retry would conflict with its own success.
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


def once(call: Call, request: Any, step: Step[Message], content: bytes = b"") -> Once:
    """Wrap the request's step. `content` stands for whatever else was sent with the request."""
    check_name(request.request_id, "request_id", REQUEST_ID_BYTES)
    digest = hashlib.sha256(request.DESCRIPTOR.name.encode() + content)
    if request.request_id:
        digest.update(request.SerializeToString(deterministic=True))
    return Once(call, request.request_id, digest.digest()[:16], step)


def reply_in(row: ReplyRow) -> Message:
    reply: Message = getattr(v1, row.type).FromString(row.reply)
    return reply


def find_old(txn: Reader, low: bytes) -> tuple[list[bytes], bytes | None]:
    """The keys of the expired replies in one slice, and where the next begins if there is one."""
    entries = list(islice(txn.scan(keys.REPLY, low), _SLICE))
    old = [keys.REPLY + rest for rest, value in entries if _is_old(value, txn.now)]
    return old, keys.after(entries[-1][0]) if len(entries) == _SLICE else None


def forget(txn: Writer, old: list[bytes]) -> None:
    """Apart from `find_old`, whose scan would conflict with every write."""
    for key in old:
        txn.delete(key)


def _is_old(value: bytes, now: int) -> bool:
    return ReplyRow.FromString(value).time + REMEMBERED_FOR < now
