"""The chats of Google's Gemini CLI: a header, then messages, `$set` and `$rewindTo` records.

A message is written again, whole, each time that it gains usage or a call. So each line becomes
turns for what is new in it. Older versions kept one JSON document, with the messages in the header.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.formats.files import logs, values
from threadd.formats.files.model import (
    Conversation,
    Item,
    NeedsWholeFile,
    Origin,
    Record,
    Result,
    StreamFormat,
)
from threadd.formats.files.tools import common, gemini_messages
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

NAME = "gemini-cli"

_SUBAGENT = re.compile(r"(?:^|/)chats/([^/]+)/[^/]+$")
# How many of the latest pieces a tail can tell from new ones.
_REMEMBERED = 256


def recognizes(record: Any) -> bool:
    if not isinstance(record, dict) or "sessionId" not in record:
        return False
    listed = record.get("messages")
    has_reply = isinstance(listed, list) and any(values.kind(m, "type") == "gemini" for m in listed)
    return "projectHash" in record or has_reply


def read(items: Iterable[Item], origin: Origin) -> Iterator[Result]:
    chat = _Chat(_State(**origin.earlier.memory) if origin.earlier else _State(), origin)
    conversation = chat.conversation
    yield from logs.read(chat.lines(items), conversation, chat.to_turn, chat.expand, origin.earlier)
    if conversation.turns:
        yield chat.finish()


@dataclass
class _State:
    id: str = ""
    title: str = ""
    # The person's first words. The message itself also has the files that they name with @.
    opening: str = ""
    model: str = ""
    is_subagent: bool = False
    # The keys of the pieces that are turns already, oldest first.
    pieces: list[str] = field(default_factory=list)


class _Chat:
    def __init__(self, state: _State, origin: Origin) -> None:
        self.conversation = Conversation(NAME, [], is_log=True)
        self._state, self._origin = state, origin
        self._pieces = dict.fromkeys(state.pieces)
        # The turns that the model would be sent, each with the id of its message.
        self._live: list[tuple[str, v1.Turn]] = []
        # What `to_turn` made of the line at hand, besides the line's own turn.
        self._more: list[tuple[str, v1.Turn]] = []
        self._history: list[tuple[str, v1.Turn]] | None = None

    def lines(self, items: Iterable[Item]) -> Iterator[Item]:
        """Spread an older version's document over lines, as the tool does when it resumes one."""
        for item in items:
            if isinstance(item, Record) and recognizes(item.value) and "messages" in item.value:
                self.conversation.drops_undone = True
                listed = item.value["messages"]
                header = values.without(item.value, "messages")
                for value in (header, *(listed if isinstance(listed, list) else [listed])):
                    yield Record(item.line, value, jsontext.encoded(value))
            else:
                yield item

    def to_turn(self, record: Json) -> v1.Turn:
        self._more, self._history = [], None
        if "type" in record:
            return self._message(record)
        changes = fields.optional_child(record, "$set") or record
        state = self._state
        state.id = state.id or values.label(changes, "sessionId")
        state.title = values.label(changes, "summary") or state.title
        state.is_subagent |= changes.get("kind") == "subagent"
        if "$rewindTo" in record or "messages" in changes:
            if self._origin.earlier:
                raise NeedsWholeFile
            self._history = self._rewound(record) if "$rewindTo" in record else _history(changes)
        elif "sessionId" in record and self._is_new("header"):
            self.conversation.created = values.time(record, "startTime")
            return v1.Turn(role="event", id=common.turn_id("header"))
        return v1.Turn(role="event")

    def expand(self, record: Json, turn: v1.Turn) -> list[v1.Turn]:
        if self._history is not None:
            return [turn, *self._restart(self._history, turn)]
        turns = [turn]
        for key, more in self._more:
            turns.append(logs.implied(more, turn, "tool"))
            more.id = common.turn_id(key)
        id = values.label(record, "id")
        if turn.HasField("usage") and turn.HasField("created_at"):
            self.conversation.charges[turn.id] = common.charge(turn)
        if gemini_messages.is_withheld(turn):
            return [turn, common.hiding(turns, "withheld")]
        self._live += [(id, each) for each in turns if each.role != "event"]
        return turns

    def finish(self) -> Conversation:
        conversation, state = self.conversation, self._state
        conversation.id = state.id = state.id or conversation.turns[0].id
        parent = _SUBAGENT.search(self._origin.name) if state.is_subagent else None
        root = common.nearby_text(self._origin, "../" * (2 if parent else 1) + ".project_root")
        conversation.fields = values.thread_fields(
            title=state.title or state.opening,
            cwd=root.strip(),
            provider="google",
            model=state.model,
            tags=[NAME],
            metadata={"parent_thread": jsontext.well_formed(parent[1])} if parent else None,
        )
        if not conversation.drops_undone:
            conversation.memory = vars(state) | {"pieces": list(self._pieces)[-_REMEMBERED:]}
        return conversation

    def _message(self, record: Json) -> v1.Turn:
        name = values.label(record, "id") or values.digest(record)
        own, *self._more = gemini_messages.pieces(record, name, self._is_new)
        key, turn = own
        if values.kind(record, "type") not in ("user", "gemini", "info", "warning", "error"):
            self.conversation.unread.add(common.UNKNOWN_ROLE)
        turn.id = key and common.turn_id(key)
        self._state.model = turn.model or self._state.model
        if turn.role == "user" and not (self._state.opening or gemini_messages.is_withheld(turn)):
            self._state.opening = values.title(turn.parts[0].text)
        return turn

    def _is_new(self, key: str) -> bool:
        is_new = key not in self._pieces
        self._pieces[key] = None
        return is_new

    def _rewound(self, record: Json) -> list[tuple[str, v1.Turn]]:
        target = values.label(record, "$rewindTo")
        kept = list(takewhile(lambda entry: entry[0] != target, self._live))
        # The target may be a message that was never live, such as a command.
        if len(kept) == len(self._live):
            ids = [turn.id for turn in self.conversation.turns]
            first = common.turn_id(f"message {target}")
            earlier = set(ids[: ids.index(first)] if first in ids else ())
            kept = [entry for entry in kept if entry[1].id in earlier]
        return kept

    def _restart(self, history: list[tuple[str, v1.Turn]], line: v1.Turn) -> list[v1.Turn]:
        """Make Context the given history. What it shares with the live one is not stored again."""
        live, wanted = (
            [entry for entry in each if gemini_messages.gist(entry[1])]
            for each in (self._live, history)
        )
        shared = 0
        for (_, held), (id, turn) in zip(live, wanted, strict=False):
            if gemini_messages.gist(held) != gemini_messages.gist(turn):
                break
            live[shared] = (id, held)
            shared += 1
        turns = [turn for _, turn in wanted[shared:]]
        for number, turn in enumerate(turns, 1):
            logs.implied(turn, line, "history", number).injected = turn.role == "user"
        if shared < len(live):
            turns.insert(0, common.hiding([live[shared][1], line], "rewind"))
        self._live = live[:shared] + wanted[shared:]
        return turns


def _history(changes: Json) -> list[tuple[str, v1.Turn]]:
    """The turns of a list that replaces all messages, as after a compression."""
    seen: set[str] = set()

    def is_new(key: str) -> bool:
        before = len(seen)
        seen.add(key)
        return len(seen) > before

    history = []
    for message, at in fields.children(changes, "messages"):
        name = values.label(message, "id") or at
        for _, turn in gemini_messages.pieces(values.without(message, "tokens"), name, is_new):
            if turn.role != "event" and not gemini_messages.is_withheld(turn):
                history.append((name, turn))
    return history


FORMAT = StreamFormat(NAME, recognizes, read)
