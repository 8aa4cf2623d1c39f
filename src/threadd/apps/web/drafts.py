"""The replies that are being written in a thread, as its events tell of them."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import threadd
from threadd import v1

# A draft that another's reply cut short stays in view this long, for it will probably go on.
GRACE_SECONDS = 5


@dataclass
class Draft:
    """A reply in the making, as the parts of a turn."""

    author: str
    parts: list[v1.Part] = field(default_factory=list)
    # When a reply was appended that may not be this one.
    interrupted_at: float | None = None

    def add(self, delta: v1.Delta) -> None:
        kind = delta.WhichOneof("kind")
        if kind == "tool_call":
            calls = (part.tool_call for part in self.parts if part.HasField("tool_call"))
            call = next((call for call in calls if call.id == delta.tool_call.id), None)
            if call is None:
                self.parts.append(v1.Part(tool_call=delta.tool_call))
            else:
                call.name = call.name or delta.tool_call.name
                call.arguments += delta.tool_call.arguments
        elif kind in ("text", "reasoning"):
            if not self.parts or self.parts[-1].WhichOneof("kind") != kind:
                self.parts.append(v1.Part())
            holder = self.parts[-1] if kind == "text" else self.parts[-1].reasoning
            holder.text += getattr(delta, kind)

    def became(self, reply: v1.Turn, is_alone: bool) -> bool:
        if self.author and reply.author:
            return self.author == reply.author
        return is_alone or _text(reply.parts).startswith(_text(self.parts))


class Drafts:
    """Keeps each draft until its own reply comes.

    The daemon ends all of a thread's drafts at any reply. The rest go on without their start.
    """

    def __init__(self) -> None:
        self._drafts: dict[str, Draft] = {}
        # A publisher may use a draft's id again for its next reply.
        self._finished: set[str] = set()

    def shown(self) -> dict[str, Draft]:
        lately = time.monotonic() - GRACE_SECONDS
        return {
            id: draft
            for id, draft in self._drafts.items()
            if draft.interrupted_at is None or draft.interrupted_at > lately
        }

    def note(self, event: threadd.Event) -> None:
        if grew := event.draft_grew:
            self._grow(grew)
        elif ended := event.draft_ended:
            if ended.cause == "appended" and ended.draft_id in self._drafts:
                self._drafts[ended.draft_id].interrupted_at = time.monotonic()
            else:
                self._drafts.pop(ended.draft_id, None)
        for turn in event.proto.appended.turns:
            if turn.role == "assistant":
                self._finish(turn)

    def _grow(self, grew: v1.DraftGrew) -> None:
        is_known = grew.draft_id in self._drafts or grew.draft_id in self._finished
        draft = self._drafts.setdefault(grew.draft_id, Draft(grew.author))
        draft.interrupted_at = None
        if grew.gap or (grew.offset and not is_known):
            draft.add(v1.Delta(text=" … "))
        for delta in grew.deltas:
            draft.add(delta)

    def _finish(self, reply: v1.Turn) -> None:
        is_alone = len(self.shown()) == 1
        for id, draft in list(self._drafts.items()):
            if draft.interrupted_at is not None and draft.became(reply, is_alone):
                del self._drafts[id]
                self._finished.add(id)


def _text(parts: Iterable[v1.Part]) -> str:
    return "".join(part.text for part in parts)
