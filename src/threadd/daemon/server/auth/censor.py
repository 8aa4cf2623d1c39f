"""Takes out of a confined caller's replies what its own threads tell about other things.

A fork names its source, and a turn keeps a copy of the shared state that it set. This follows the
API's descriptors, so it covers every reply that holds a thread or a turn.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf.message import Message

from threadd import v1
from threadd.daemon.core import confinement, state, threads
from threadd.daemon.core.confinement import Confined
from threadd.daemon.core.store import Store
from threadd.daemon.storage.engine import Reader

_CENSORED = (v1.Thread.DESCRIPTOR, v1.Relative.DESCRIPTOR, v1.Turn.DESCRIPTOR)
# A turn does not say whose `user:` keys it set. They are another's if the thread has changed hands
# since, or inherited the turn.
_SHARED_STATE = (state.USER, state.APP)


async def censor(store: Store, confined: Confined, reply: Message) -> None:
    if isinstance(reply, v1.SearchResponse | v1.RecallResponse):
        # These are loaded after they are ranked, and a thread may change hands in between.
        found: Any = reply.hits if isinstance(reply, v1.SearchResponse) else reply.passages
        for lost in [each for each in found if not confinement.reaches(confined, each.thread)]:
            found.remove(lost)
    forks = []
    for each in _censored_within(reply):
        if isinstance(each, v1.Turn):
            for key in [key for key in each.state_delta if key.startswith(_SHARED_STATE)]:
                del each.state_delta[key]
        elif each.HasField("lineage"):
            forks.append(each)
    if not forks:
        return
    roots = await store.read(_roots, confined, {fork.lineage.source_uid for fork in forks})
    for fork in forks:
        if root := roots[fork.lineage.source_uid]:
            fork.lineage.MergeFrom(root)
        else:
            fork.ClearField("lineage")


def _roots(txn: Reader, confined: Confined, sources: set[str]) -> dict[str, v1.Lineage | None]:
    """The root and depth of a fork of each source, counting only as far back as the caller reaches.

    A source that is out of reach gives None.
    """
    roots: dict[str, v1.Lineage | None] = {"": None}
    for uid in txn.prefetch(sources, lambda txn, uid: threads.if_sound(txn, bytes.fromhex(uid))):
        line = []
        while uid not in roots:
            row = threads.if_sound(txn, bytes.fromhex(uid))
            if row is None or not confinement.reaches(confined, row.info):
                roots[uid] = None
            else:
                line.append((uid, row.info.id))
                uid = row.info.lineage.source_uid
        root = roots[uid]
        for below, thread_id in reversed(line):
            top = root or v1.Lineage(root_id=thread_id, root_uid=below)
            root = v1.Lineage(root_id=top.root_id, root_uid=top.root_uid, depth=top.depth + 1)
            roots[below] = root
    return roots


def _censored_within(message: Any) -> Iterator[Any]:
    if message.DESCRIPTOR in _CENSORED:
        yield message
    for name in _leading_fields(message.DESCRIPTOR):
        if not isinstance(value := getattr(message, name), Message):
            for item in value:
                yield from _censored_within(item)
        elif message.HasField(name):
            yield from _censored_within(value)


@cache
def _leading_fields(descriptor: Any) -> list[str]:
    """The names of the fields that may hold a message to censor, at any depth."""
    return [
        field.name
        for field in descriptor.fields
        if (kind := field.message_type) and (kind in _CENSORED or _leading_fields(kind))
    ]
