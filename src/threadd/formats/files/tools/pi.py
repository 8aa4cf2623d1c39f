"""The sessions of pi, and of OpenClaw, which embeds it: a header, then a tree by `parentId`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from threadd import v1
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
from threadd.formats.files.rewinds import ROOT, Rewinds
from threadd.formats.files.tools import common, pi_messages
from threadd.formats.messages.fields import Json

NAME, OPENCLAW = "pi", "openclaw"
# The type of the record that `openclaw_database` puts before each session's entries.
LISTING = "openclaw.session"

_OPENCLAW_PATH = re.compile(r"(^|/)\.?openclaw|/agents/[^/]+/sessions/")
# pi names a file TIME_ID.jsonl, and OpenClaw ID.jsonl.
_FILE_ID = re.compile(r"(?:[^/\\]*Z_)?([^/\\]+?)(?:\.jsonl)?$")
# These entries change what the model is sent, though they may be no message.
_CONTROLS = ("compaction", "reset", "context_edit", "leaf")


def recognizes(record: Any) -> bool:
    if (kind := values.kind(record, "type")) == "session":
        return "id" in record and not {"cwd", "version"}.isdisjoint(record)
    return kind == "message" and "parentId" in record and isinstance(record.get("message"), dict)


def read(items: Iterable[Item], origin: Origin) -> Iterator[Result]:
    return _read(items, origin, OPENCLAW if _OPENCLAW_PATH.search(origin.name) else NAME)


def read_openclaw(items: Iterable[Item], origin: Origin) -> Iterator[Result]:
    """Read a file's one session, or the many of a database."""
    listing: Json = {}

    def listed_by(item: Item) -> Json:
        nonlocal listing
        if isinstance(item, Record) and _is_listing(item.value):
            listing = item.value
        return listing

    for session, group in groupby(items, listed_by):
        entries = (item for item in group if getattr(item, "value", None) is not session)
        for result in _read(entries, origin, OPENCLAW):
            if session and isinstance(result, Conversation):
                result.id, result.memory = values.label(session, "id"), None
                result.fields.MergeFrom(
                    values.thread_fields(
                        title=values.label(session, "title"),
                        metadata=common.metadata(parent_thread=values.label(session, "parent")),
                    )
                )
            yield result


def _is_listing(record: Any) -> bool:
    return values.kind(record, "type") == LISTING


def _read(items: Iterable[Item], origin: Origin, tool: str) -> Iterator[Result]:
    session = _Session(origin, tool)
    conversation = session.conversation
    yield from logs.read(items, conversation, session.to_turn, session.expand, origin.earlier)
    if conversation.turns:
        yield session.finish()


@dataclass
class _Facts:
    id: str = ""
    cwd: str = ""
    title: str = ""
    provider: str = ""
    model: str = ""
    # For a fork, its source's id, and when it was made. It repeats the entries before that time.
    source: str = ""
    started: int = 0


class _Session:
    def __init__(self, origin: Origin, tool: str) -> None:
        self.conversation = Conversation(tool, [], is_log=True)
        self._is_tail = origin.earlier is not None
        memory = origin.earlier.memory if origin.earlier else {"facts": {}, "rewinds": {}}
        self._facts, self._rewinds = _Facts(**memory["facts"]), Rewinds(**memory["rewinds"])
        # Each entry's place among the turns.
        self._places: dict[str, int] = {}

    def to_turn(self, entry: Json) -> v1.Turn:
        kind, id, facts = values.kind(entry, "type"), values.label(entry, "id"), self._facts
        if kind == "session":
            self._open(entry)
            return v1.Turn(role="event", id=common.turn_id(kind, self._places and entry))
        if id in self._places:
            return v1.Turn(role="event")
        turn = self._edit(entry) if kind == "context_edit" else pi_messages.to_turn(entry)
        turn.id = id
        if kind != "message" and isinstance(entry.get("message"), dict):
            self.conversation.unread.add(common.UNKNOWN_ROLE)
        if kind in ("compaction", "reset"):
            self._compact(turn, values.label(entry, "firstKeptEntryId"))
        elif kind == "session_info":
            facts.title = values.label(entry, "name")
        elif kind == "model_change":
            facts.provider = values.label(entry, "provider")
            facts.model = values.label(entry, "modelId")
        elif turn.role == "assistant" and turn.model:
            facts.provider, facts.model = turn.provider, turn.model
        if turn.HasField("usage") and not turn.model:
            turn.provider, turn.model = facts.provider, facts.model
        return turn

    def expand(self, entry: Json, turn: v1.Turn) -> list[v1.Turn]:
        kind, id = values.kind(entry, "type"), values.label(entry, "id")
        parent = _reference(entry, "targetId" if kind == "leaf" else "parentId")
        if id and turn.id == id:
            self._charge(turn)
        turns = [turn]
        is_aside = entry.get("appendMode") == "side" and kind != "leaf"
        if turn.role != "event" and (is_aside or pi_messages.is_withheld(entry)):
            turns.append(common.hiding(turns, "withheld"))
        if is_aside or (turn.role == "event" and kind not in _CONTROLS):
            turns = self._rewinds.event(id, parent, turns)
        else:
            turns = self._rewinds.message(id, parent, turns)
        self._places.setdefault(turn.id, len(self.conversation.turns) + turns.index(turn))
        return turns

    def finish(self) -> Conversation:
        conversation, facts = self.conversation, self._facts
        conversation.id = facts.id = facts.id or conversation.turns[0].id
        conversation.fields = values.thread_fields(
            title=facts.title,
            cwd=facts.cwd,
            provider=facts.provider,
            model=facts.model,
            tags=[conversation.format],
        )
        if facts.source and not self._is_tail:
            conversation.lineage = v1.Lineage(source_id=facts.source)
            conversation.created = facts.started
        conversation.memory = {"facts": vars(facts), "rewinds": self._rewinds.memory()}
        return conversation

    def _open(self, header: Json) -> None:
        if not self._facts.id:
            source = _FILE_ID.search(values.label(header, "parentSession"))
            self._facts = replace(
                self._facts,
                id=values.label(header, "id"),
                cwd=values.label(header, "cwd"),
                source=source[1] if source else "",
            )
            self._facts.started = values.time(header, "timestamp")

    def _charge(self, turn: v1.Turn) -> None:
        time = turn.created_at.ToNanoseconds()
        if is_copy := bool(self._facts.source) and 0 < time < self._facts.started:
            self.conversation.fork_point = turn.id
        if turn.HasField("usage") and time:
            self.conversation.charges[turn.id] = common.charge(turn, is_copy)

    def _place(self, id: str) -> int | None:
        if self._is_tail:
            raise NeedsWholeFile
        return self._places.get(id)

    def _compact(self, turn: v1.Turn, first_kept: str) -> None:
        if replaced := self.conversation.turns[: self._place(first_kept)]:
            turn.replaces.last_id = replaced[-1].id

    def _edit(self, entry: Json) -> v1.Turn:
        if (place := self._place(values.label(entry, "targetId"))) is None:
            return v1.Turn(role="event")
        return pi_messages.edited(self.conversation.turns[place], entry.get("replacement"))


def _reference(entry: Json, key: str) -> str | None:
    """The first format had no parents. There, each entry follows the one before."""
    return values.label(entry, key) or ROOT if key in entry else None


FORMAT = StreamFormat(NAME, recognizes, read)
OPENCLAW_FORMAT = StreamFormat(OPENCLAW, _is_listing, read_openclaw)
