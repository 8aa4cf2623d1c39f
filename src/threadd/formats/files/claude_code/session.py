"""Reads a transcript, or its tail, as a conversation."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from threadd import v1
from threadd.formats.files import logs, values
from threadd.formats.files.claude_code import lines, outputs
from threadd.formats.files.claude_code.branch import LiveBranch
from threadd.formats.files.claude_code.description import Description
from threadd.formats.files.claude_code.queue import Queue
from threadd.formats.files.claude_code.replies import Replies
from threadd.formats.files.model import (
    Conversation,
    Item,
    NeedsWholeFile,
    Origin,
    Record,
    Result,
    StreamFormat,
)
from threadd.formats.files.names import file_stem
from threadd.formats.messages.fields import Json

_OWN_KEYS = {"sessionId", "parentUuid", "leafUuid", "isSnapshotUpdate"}
_SESSION_FILE = re.compile(r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\.jsonl[.a-z]*$")


def recognizes(record: Any) -> bool:
    if not (kind := values.kind(record, "type")):
        return False
    is_message = kind in ("user", "assistant") and isinstance(record.get("message"), dict)
    return is_message or not _OWN_KEYS.isdisjoint(record)


def read(items: Iterable[Item], origin: Origin) -> Iterator[Result]:
    return _Session(origin).read(items)


def subagent_id(session: str, agent: str) -> str:
    return f"{session}/subagents/agent-{agent}"


class _Session:
    def __init__(self, origin: Origin) -> None:
        memory = origin.earlier.memory if origin.earlier else {}
        self._origin = origin
        self._conversation = Conversation(lines.NAME, [], is_log=True)
        self._description = Description(**memory.get("description", {}))
        self._branch = LiveBranch(memory.get("branch"))
        self._queue = Queue(memory.get("queue"))
        self._replies = Replies(memory.get("replies"))
        # The time of the file's first record. A later record that is older was copied into it.
        self._started = memory.get("started", 0)
        # The session that this one was forked from, and the ids of the turns that are copies.
        self._source = ""
        self._copies: set[str] = set()
        # Old versions write a subagent's records among the others. Each such chain, by its first
        # uuid, becomes a thread as well; and by uuid, the chain that a record is in.
        self._sidechains: dict[str, list[tuple[Json, v1.Turn]]] = {}
        self._chain_of: dict[str, str] = {}

    def read(self, items: Iterable[Item]) -> Iterator[Result]:
        conversation = self._conversation
        yield from logs.read(items, conversation, self._to_turn, self._expand, self._origin.earlier)
        if conversation.turns:
            self._finish()
            yield conversation
        for chain in self._sidechains.values():
            yield from _Session(self._origin).read(
                Record(conversation.lines[turn.id], record, turn.native.data)
                for record, turn in chain
            )

    def _to_turn(self, record: Json) -> v1.Turn:
        description, uuid, turn = self._description, values.label(record, "uuid"), None
        if self._is_inline_sidechain(record):
            return v1.Turn(role="event", id="" if uuid in self._chain_of else uuid)
        self._note_source(record)
        try:
            if uuid in description.uuids:
                return self._repeated(record)
            turn = lines.to_turn(record)
        finally:
            description.note(record, turn)
        turn.id = uuid
        if turn.HasField("usage") and (reply := lines.reply_id(record, turn)):
            self._replies.add(reply, record, turn)
        return turn

    def _repeated(self, record: Json) -> v1.Turn:
        if not self._branch.is_written_again(record):
            return v1.Turn(role="event")
        turn = lines.to_turn(record)
        turn.ClearField("usage")
        return turn

    def _expand(self, record: Json, turn: v1.Turn) -> list[v1.Turn]:
        if self._is_inline_sidechain(record):
            self._add_to_sidechain(record, turn)
            return self._branch.place({}, [turn])
        time = turn.created_at.ToNanoseconds()
        self._started = self._started or time
        if "forkedFrom" in record or 0 < time < self._started:
            self._copies.add(turn.id)
        turns = [turn]
        if turn.role == "event":
            if "operation" in record and values.kind(record, "type") == "queue-operation":
                self._queue.operate(record, turn)
        elif turn.role != "assistant":
            self._queue.deliver(record, turn)
            folder = ".." if self._description.agent else file_stem(self._description.session)
            turns = outputs.restore(turn, self._origin, f"{folder}/tool-results")
        return self._branch.place(record, turns)

    def _is_inline_sidechain(self, record: Json) -> bool:
        return record.get("isSidechain") is True and self._description.agent == ""

    def _add_to_sidechain(self, record: Json, turn: v1.Turn) -> None:
        if self._origin.earlier:
            raise NeedsWholeFile
        chain = self._chain_of.get(values.label(record, "parentUuid"), turn.id)
        chain = self._chain_of[turn.id] = values.label(record, "agentId") or chain
        self._sidechains.setdefault(chain, []).append((record, turn))

    def _note_source(self, record: Json) -> None:
        """A fork names its source in each copied record, or leaves the source's id in them."""
        session, conversation = self._description.session, self._conversation
        is_other = session and values.label(record, "sessionId") not in ("", session)
        # A summary belongs to the session only if it names one of its records.
        if self._origin.earlier and (is_other or values.kind(record, "type") == "summary"):
            raise NeedsWholeFile
        if source := lines.forked_from(record):
            self._source = source
            conversation.fork_point = values.label(record["forkedFrom"], "messageUuid")
        elif is_other and self._description.uuids and not self._description.agent:
            self._source = session
            self._copies.update(turn.id for turn in conversation.turns)

    def _finish(self) -> None:
        conversation, description = self._conversation, self._description
        # Use the last session id, because a resumed session starts with its predecessor's records.
        named = _SESSION_FILE.search(self._origin.name)
        session = description.session or (named[1] if named else conversation.turns[0].id)
        conversation.id = subagent_id(session, description.agent) if description.agent else session
        conversation.fields = description.fields(session)
        conversation.charges = self._replies.settle(self._copies)
        if self._source not in ("", session) and not description.agent:
            conversation.lineage = v1.Lineage(source_id=self._source, at=len(self._copies))
        if description.session and not self._sidechains:
            conversation.memory = {
                "description": asdict(description),
                "branch": self._branch.memory(),
                "queue": self._queue.memory(),
                "replies": self._replies.memory(),
                "started": self._started,
            }


FORMAT = StreamFormat(lines.NAME, recognizes, read)
