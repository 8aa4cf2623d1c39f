"""Reads a rollout, or its tail, as a conversation."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

from threadd import v1
from threadd.common import jsontext, text
from threadd.common.errors import InvalidInput
from threadd.formats.files import logs, values
from threadd.formats.files.codex import history, items
from threadd.formats.files.codex.tokens import Tokens
from threadd.formats.files.model import (
    Charge,
    Conversation,
    Item,
    NeedsWholeFile,
    Origin,
    Result,
    StreamFormat,
)
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

_LINES = {"session_meta", "turn_context", "response_item", "event_msg"}
_HEADER_KEYS = {"id", "timestamp", "instructions", "git", "cwd"}
_CWD = re.compile(r"<environment_context>\s*<cwd>([^<]+)</cwd>")
# The index of names is in Codex's home, and a rollout up to `sessions/YEAR/MONTH/DAY` below that.
_INDEXES = ["../" * depth + "session_index.jsonl" for depth in range(5)]
# Codex writes the lines that a fork replays all at once. A model's reply takes longer than this.
_PAUSE_NANOS = 10**9


def recognizes(record: Any) -> bool:
    return (values.kind(record, "type") in _LINES and "payload" in record) or _is_header(record)


def read(records: Iterable[Item], origin: Origin) -> Iterator[Result]:
    rollout = _Rollout(origin)
    conversation = rollout.conversation
    yield from logs.read(records, conversation, rollout.to_turn, rollout.expand, origin.earlier)
    if conversation.turns:
        yield rollout.finish()


def starts_file(record: Any, thread_id: str) -> bool:
    is_meta = bool(thread_id) and values.kind(record, "type") == "session_meta"
    return is_meta and values.label(record.get("payload"), "id") == thread_id


def _is_header(record: Any) -> bool:
    return isinstance(record, dict) and {"id", "timestamp"} <= record.keys() <= _HEADER_KEYS


@dataclass
class _Thread:
    id: str = ""
    cwd: str = ""
    provider: str = "openai"
    model: str = ""
    branch: str = ""
    name: str = ""
    # The thread that it was forked from, and the one whose subagent it is.
    source: str = ""
    parent: str = ""
    # A title from the first prompt, if the daemon's would show an editor's notes. It is None until
    # there is a prompt.
    opening: str | None = None
    # A digest of the last prompt.
    prompt: str = ""
    # While the lines may be a replay, the latest time of any; and None afterwards.
    replayed_at: int | None = None


class _Rollout:
    def __init__(self, origin: Origin) -> None:
        memory = origin.earlier.memory if origin.earlier else {}
        self.conversation = Conversation(items.NAME, [], is_log=True)
        self._origin = origin
        self._thread = _Thread(**memory.get("thread", {}))
        self._history = history.History(**memory.get("history", {}))
        self._tokens = Tokens(memory.get("tokens"))
        self._replayed = 0
        # Newer versions number their lines. These are the numbers and turn ids of those in force.
        self._ordinals: list[tuple[int, str]] = []
        # What `to_turn` found in the record that `expand` gets next.
        self._charge = ""
        self._undone = 0
        self._replacement: list[v1.Turn] | None = None

    def to_turn(self, record: Json) -> v1.Turn:
        thread, kind, payload = self._thread, values.kind(record, "type"), record.get("payload")
        self._charge, self._undone, self._replacement = "", 0, None
        if thread.replayed_at is not None:
            self._follow_replay(record, thread.replayed_at)
        if kind == "response_item":
            return self._item(fields.child(record, "payload"))
        if kind == "session_meta" or _is_header(record):
            self._open(record, payload or record)
        elif kind == "turn_context":
            thread.cwd = thread.cwd or values.label(payload, "cwd")
            thread.model = values.label(payload, "model") or thread.model
        elif kind == "event_msg" and isinstance(payload, dict):
            return self._event(payload)
        elif kind == "compacted":
            if fields.child(record, "payload").get("replacement_history") is not None:
                listed = values.each(record["payload"], "replacement_history", history.replacement)
                self._replacement = [turn for turn in listed if turn.role != "event"]
        elif payload is None:
            return self._item(record)
        return v1.Turn(role="event")

    def expand(self, record: Json, turn: v1.Turn) -> list[v1.Turn]:
        if self._charge:
            is_copy = self._thread.replayed_at is not None
            self.conversation.charges[turn.id] = Charge(
                self._charge, is_copy, is_unique=False, witness=self._thread.prompt
            )
        if starts_file(record, self._thread.id):
            self._go_on_from(record["payload"].get("history_base"), turn)
        if type(ordinal := record.get("ordinal")) is int and record.get("type") != "session_meta":
            self._ordinals.append((ordinal, turn.id))
        if values.kind(record, "type") == "compacted":
            summary = values.label(record.get("payload"), "message")
            return self._history.compact(turn, self._replacement, summary)
        self._history.roll_back(turn, self._undone)
        self._history.add(turn)
        return [turn]

    def finish(self) -> Conversation:
        conversation, thread = self.conversation, self._thread
        conversation.id = thread.id or conversation.turns[0].id
        index = next(filter(None, map(self._origin.nearby, _INDEXES)), b"")
        metadata = {"git_branch": thread.branch, "parent_thread": thread.parent}
        conversation.fields = values.thread_fields(
            title=_names(index).get(thread.id) or thread.name or thread.opening,
            cwd=thread.cwd,
            provider=thread.provider,
            model=thread.model,
            tags=[items.NAME],
            metadata={key: value for key, value in metadata.items() if value},
        )
        if thread.source not in ("", thread.id):
            conversation.lineage = v1.Lineage(source_id=thread.source, at=self._replayed)
        if thread.id:
            conversation.memory = {
                "thread": asdict(thread),
                "history": self._history.memory(),
                "tokens": self._tokens.total,
            }
        return conversation

    def _open(self, record: Json, meta: Any) -> None:
        thread = self._thread
        if self._origin.earlier:
            raise NeedsWholeFile
        # A fork repeats its source's header after its own, and a later file of the thread its own.
        if thread.id or not isinstance(meta, dict):
            if starts_file(record, thread.id):
                thread.replayed_at = _time(record)
            return
        thread.id, thread.cwd = values.label(meta, "id"), values.label(meta, "cwd")
        thread.provider = values.label(meta, "model_provider") or thread.provider
        thread.branch = values.label(meta.get("git"), "branch")
        thread.source = values.label(meta, "forked_from_id")
        spawn: Any = meta
        for key in ("source", "subagent", "thread_spawn"):
            spawn = spawn.get(key) if isinstance(spawn, dict) else None
        thread.parent = values.label(spawn, "parent_thread_id") or values.label(
            meta, "parent_thread_id"
        )
        if not (source := thread.source or thread.parent) or source == thread.id:
            return
        if isinstance(base := meta.get("history_base"), dict):
            # Newer versions replay nothing, and name the source's line before which they fork.
            end = meta.get("forked_from_ordinal_exclusive", base.get("end_ordinal_exclusive"))
            if type(end) is int and end > 0:
                self.conversation.base = source, lambda line: line.get("ordinal") == end - 1
                self._replayed = end
        else:
            thread.replayed_at = _time(record)

    def _go_on_from(self, base: Any, header: v1.Turn) -> None:
        """Undoing turns can start a new file, which names the line after which it goes on."""
        if not isinstance(base, dict) or type(end := base.get("end_ordinal_exclusive")) is not int:
            return
        if removed := [id for ordinal, id in self._ordinals if ordinal >= end]:
            del self._ordinals[-len(removed) :]
            self._history.revert(header, removed[0], set(removed))

    def _follow_replay(self, record: Json, latest: int) -> None:
        if (time := _time(record)) > latest + _PAUSE_NANOS:
            self._thread.replayed_at = None
        else:
            self._thread.replayed_at = max(time, latest)
            self._replayed += 1

    def _event(self, event: Json) -> v1.Turn:
        thread = self._thread
        match values.kind(event, "type"):
            case "token_count":
                info = fields.optional_child(event, "info", "payload.")
                if spent := self._tokens.spent(info, thread.replayed_at is not None):
                    usage, self._charge = spent
                    return v1.Turn(
                        role="event", usage=usage, model=thread.model, provider=thread.provider
                    )
            case "thread_rolled_back":
                self._undone = fields.tokens(event, "num_turns", "payload.")
            case "thread_name_updated" if values.label(event, "thread_id") in ("", thread.id):
                thread.name = values.label(event, "thread_name")
        return v1.Turn(role="event")

    def _item(self, item: Json) -> v1.Turn:
        thread, turn = self._thread, items.to_turn(item)
        if turn.role == "assistant":
            turn.model, turn.provider = thread.model, thread.provider
        elif turn.injected:
            if not thread.cwd and (found := _CWD.search(turn.parts[0].text)):
                thread.cwd = found[1]
        elif turn.role == "user" and (typed := items.typed(turn)):
            thread.prompt = values.digest(typed)[:8]
            if thread.opening is None:
                whole = "\n".join(part.text for part in turn.parts if part.text).strip()
                thread.opening = "" if typed == whole else values.title(typed)
        return turn


def _time(record: Json) -> int:
    with suppress(InvalidInput):  # `logs.read` reports it.
        return values.time(record, "timestamp")
    return 0


@lru_cache(maxsize=1)
def _names(index: bytes) -> dict[str, str]:
    """The threads' names by id. The last line for an id has its name, and a broken line none."""
    names = {}
    for line in text.decode(index, "replace").split("\n"):
        with suppress(InvalidInput):
            entry = jsontext.loads(line, "the line")
            names[values.label(entry, "id")] = values.label(entry, "thread_name")
    return names


FORMAT = StreamFormat(items.NAME, recognizes, read, starts_file)
