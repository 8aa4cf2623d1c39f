"""What a watch yields."""

from datetime import datetime
from typing import Any

from threadd import v1
from threadd.client.results import ThreadInfo
from threadd.client.turns import Turn
from threadd.client.views import View, parse_values


class Event(View[v1.Event]):
    """A change. The field that `kind` names holds its details, and the others are None."""

    _shown = ("kind", "thread_id")

    cursor: str
    time: datetime
    thread_id: str
    thread_uid: str
    created: v1.Created | None
    updated: v1.Updated | None
    appended: v1.Appended | None
    truncated: v1.Truncated | None
    state_changed: v1.StateChanged | None
    lease_changed: v1.LeaseChanged | None
    forked: v1.Forked | None
    deleted: v1.Deleted | None
    draft_grew: v1.DraftGrew | None
    draft_ended: v1.DraftEnded | None
    enqueued: v1.Enqueued | None
    annotated: v1.Annotated | None
    redacted: v1.Redacted | None

    @property
    def kind(self) -> str:
        """Such as `appended`. Empty for a kind that only a newer client knows."""
        return self.proto.WhichOneof("kind") or ""

    @property
    def turns(self) -> list[Turn]:
        """The turns of an `appended` event."""
        return [Turn(turn) for turn in self.proto.appended.turns]

    @property
    def inbox(self) -> list[Turn]:
        """The turns of an `enqueued` event that were still in the inbox on delivery."""
        return [Turn(turn) for turn in self.proto.enqueued.turns]

    @property
    def text(self) -> str:
        """The new prose of a `draft_grew` event."""
        return "".join(delta.text for delta in self.proto.draft_grew.deltas)

    @property
    def state(self) -> dict[str, Any]:
        """The values of a `state_changed` event."""
        return parse_values(self.proto.state_changed.values)

    @property
    def thread(self) -> ThreadInfo | None:
        """The thread of a `created` or `updated` event, unless it is gone."""
        change = self.created or self.updated
        return ThreadInfo(change.thread) if change and change.HasField("thread") else None
