"""Commits an edit that has more items than the daemon takes in one request.

The order of an edit's changes keeps every stored checkpoint whole after each stage: nodes are put
before the rows that use them, and deleted after those.
"""

from typing import Any

from threadd import v1
from threadd.integrations.langgraph import _layout as layout
from threadd.integrations.langgraph._link import Link


async def commit(
    link: Link, whole: v1.WriteRecordsRequest, append: v1.AppendRequest | None, max_items: int
) -> list[Any]:
    """Return the replies that one commit would have."""
    # Every stage writes these, so that a writer and a prune notice each other between stages too.
    guard_keys = (layout.EPOCH, layout.TOUCH)
    guards = [change for change in whole.changes if change.put.key in guard_keys]
    changes = [change for change in whole.changes if change.put.key not in guard_keys]
    expected = {each.key: each.version for each in whole.expected}
    written, size = v1.WriteRecordsResponse(), max(1, max_items // 2)
    for start in range(0, len(changes), size):
        stage = changes[start : start + size]
        versions = [v1.RecordVersion(key=key, version=at) for key, at in expected.items()]
        reply = await link.call(
            v1.WriteRecordsRequest(scope=whole.scope, changes=stage + guards, expected=versions)
        )
        written.counts.extend(reply.counts[: len(stage)])
        written.version = reply.version
        for change in stage:
            expected.pop(change.delete or change.put.key, None)
        expected |= {each.put.key: reply.version for each in guards if each.put.key in expected}
    # The client splits the append. If it is cut short, the turns' marks let the next one go on.
    return [written, await link.call(append)] if append else [written]
