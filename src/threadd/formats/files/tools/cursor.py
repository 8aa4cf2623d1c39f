"""Cursor's agent transcripts: lines of `{role, message}`, with Anthropic's blocks.

Cursor records no usage, and in most versions neither ids nor the results of tools. It writes the
file anew when the user restores a checkpoint.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any

from threadd import v1
from threadd.formats import messages
from threadd.formats.files import logs, values
from threadd.formats.files.model import Conversation, Item, Origin, Result, StreamFormat
from threadd.formats.files.tools import common
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

NAME = "cursor"

_PATH = re.compile(
    r"(?:(?P<project>[^/]+)/)?agent-transcripts/(?:(?P<parent>[^/]+)/subagents/|[^/]+/)?"
    r"(?P<id>[^/.]+)[^/]*$"
)
_QUERY = re.compile(r"<user_query>\s*(.*?)\s*</user_query>", re.DOTALL)
# Cursor's own notes to the model start with a tag, such as <attached_files>.
_NOTE = re.compile(r"\s*<(timestamp|[a-z]+(_[a-z]+)+)>")
_TIME = re.compile(r"<timestamp>\w+, ([^<(]+) \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)</timestamp>")


def recognizes(record: Any) -> bool:
    if values.kind(record, "type") == "turn_ended":
        return "status" in record
    is_message = values.kind(record, "role") in ("user", "assistant")
    return is_message and isinstance(record.get("message"), dict) and "type" not in record


def read(items: Iterable[Item], origin: Origin) -> Iterator[Result]:
    state = _Transcript(**origin.earlier.memory) if origin.earlier else _Transcript()
    conversation = Conversation(NAME, [], drops_undone=True, unread={"usage"})
    yield from logs.read(items, conversation, state.to_turn, earlier=origin.earlier)
    if not (state.last and conversation.turns):
        return
    place = found.groupdict("") if (found := _PATH.search(origin.name)) else {}
    if place:
        conversation.id = values.label(place, "id")
        conversation.is_log, conversation.memory = True, vars(state)
    if state.has_unknown_role:
        conversation.unread.add(common.UNKNOWN_ROLE)
    conversation.fields = values.thread_fields(
        title=state.title,
        model=state.model,
        tags=[NAME],
        metadata=common.metadata(
            parent_thread=values.label(place, "parent"),
            cursor_project=values.label(place, "project"),
        ),
    )
    yield conversation


@dataclass
class _Transcript:
    """A turn's id covers the messages before it, since equal lines are common."""

    # The id of the last message, and the number of events since.
    last: str = ""
    events: int = 0
    model: str = ""
    title: str = ""
    has_unknown_role: bool = False

    def to_turn(self, record: Json) -> v1.Turn:
        if (role := values.kind(record, "role")) not in ("user", "assistant"):
            self.events += 1
            self.has_unknown_role |= "message" in record
            return v1.Turn(role="event", id=common.turn_id(self.last, self.events, record))
        message = values.with_plain_types(fields.child(record, "message"))
        turn = messages.to_turn("anthropic", message | {"role": role})
        if turn.role == "user":
            _unwrap(turn)
            if turn.parts and not (self.title or turn.injected):
                self.title = values.title(turn.parts[0].text)
        turn.id = self.last = common.turn_id(self.last, record)
        self.events, self.model = 0, turn.model or self.model
        return turn


def _unwrap(turn: v1.Turn) -> None:
    """Put what the person typed first, without its tags, and Cursor's notes after it."""
    typed, notes = [], []
    for part in turn.parts:
        values.stamp(turn, _time(part.text))
        if query := _QUERY.search(part.text):
            typed.append(v1.Part(text=query[1]))
            rest = (part.text[: query.start()] + part.text[query.end() :]).strip()
            notes += [v1.Part(text=rest)] if rest else []
        elif _NOTE.match(part.text):
            notes.append(v1.Part(text=part.text))
        else:
            typed.append(part)
    unwrapped = v1.Turn(parts=typed + notes, injected=not typed)
    turn.ClearField("parts")
    turn.MergeFrom(unwrapped)


def _time(text: str) -> int:
    """Read a note such as `<timestamp>Monday, Apr 6, 2026, 3:04 PM (UTC-7)</timestamp>`."""
    with suppress(ValueError):
        if found := _TIME.search(text):
            offset = timedelta(hours=int(found[3] or 0), minutes=int(found[4] or 0))
            zone = timezone(-offset if found[2] == "-" else offset)
            time = datetime.strptime(found[1], "%b %d, %Y, %I:%M %p").replace(tzinfo=zone)
            return max(0, int(time.timestamp())) * 10**9
    return 0


FORMAT = StreamFormat(NAME, recognizes, read)
