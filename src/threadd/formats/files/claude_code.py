"""Claude Code's transcripts: one record a line, with Anthropic messages among events."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from threadd import v1
from threadd.formats import messages
from threadd.formats.files import logs, values
from threadd.formats.files.model import Conversation, Item, Origin, Result, StreamFormat
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

NAME = "claude-code"

_OWN_KEYS = {"sessionId", "parentUuid", "leafUuid", "isSnapshotUpdate"}
_SESSION_FILE = re.compile(r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\.jsonl[.a-z]*$")
# Matches text that Claude Code inserts as if the user had typed it.
_WRAPPER = re.compile(
    r"\s*(<(command-|local-command-|bash-|ide_|system-reminder|task-notification|user-prompt-)"
    r"|\[Request interrupted by user)"
)
_REMARK = re.compile(r"\s*<(ide_|system-reminder)")
# Claude Code gives this model name to messages that no model wrote.
_NO_MODEL = "<synthetic>"


def recognizes(record: Any) -> bool:
    if not (kind := values.kind(record, "type")):
        return False
    is_message = kind in ("user", "assistant") and isinstance(record.get("message"), dict)
    return is_message or not _OWN_KEYS.isdisjoint(record)


def read(items: Iterable[Item], origin: Origin) -> Iterator[Result]:
    session = _Session()
    yield from logs.read(items, session.conversation, session.to_turn)
    if session.conversation.turns:
        yield session.finish(origin)


def to_turn(record: Json) -> v1.Turn:
    """Convert one record, without its context, to a message or else an event."""
    if (kind := values.kind(record, "type")) not in ("user", "assistant"):
        return v1.Turn(role="event")
    message = values.with_plain_types(fields.child(record, "message"))
    turn = messages.to_turn("anthropic", message | {"role": kind})
    if kind == "user":
        turn.injected = _is_injected(record, turn)
    else:
        turn.provider = "anthropic"
        if turn.model == _NO_MODEL:
            turn.model = ""
    return turn


def is_compaction(record: Json) -> bool:
    return values.kind(record, "subtype") == "compact_boundary"


def reply_id(record: Json, turn: v1.Turn) -> str:
    """The id of the reply that the record is a line of. All its lines repeat the same usage."""
    counts = turn.role == "assistant" and turn.HasField("usage")
    return values.label(record.get("message"), "id") if counts else ""


def subagent_id(session: str, agent: str) -> str:
    return f"{session}/subagents/agent-{agent}"


class Description:
    """Collects a thread's fields from the records of its transcript."""

    def __init__(self) -> None:
        self.uuids: set[str] = set()
        self.session = ""
        # The subagent's id. It is empty in a main transcript, and None while still unknown.
        self.agent: str | None = None
        self._summaries: dict[str, str] = {}
        self._last: dict[str, str] = {}
        self._cwd = ""
        self._model = ""

    def note(self, record: Json, turn: v1.Turn | None = None) -> None:
        """Take note of a record. Pass its `turn` unless it was unreadable or a duplicate."""
        for key in ("gitBranch", "customTitle", "aiTitle"):
            if text := values.label(record, key):
                self._last[key] = text
        self.session = values.label(record, "sessionId") or self.session
        self._cwd = self._cwd or values.label(record, "cwd")
        uuid = values.label(record, "uuid")
        if self.agent is None and uuid:
            is_subagent = record.get("isSidechain") is True
            self.agent = (values.label(record, "agentId") or uuid) if is_subagent else ""
        if values.kind(record, "type") == "summary":
            self._summaries[values.label(record, "leafUuid")] = values.label(record, "summary")
        if turn is not None and uuid:
            self.uuids.add(uuid)
        if turn is not None and turn.role == "assistant":
            self._model = turn.model or self._model

    def fields(self, session: str) -> v1.ThreadFields:
        # A file can also hold the summaries of other sessions.
        own = [text for leaf, text in self._summaries.items() if not leaf or leaf in self.uuids]
        summary = own[-1] if own else ""
        metadata = {
            "parent_thread": session if self.agent else "",
            "git_branch": self._last.get("gitBranch", ""),
        }
        return values.thread_fields(
            title=self._last.get("customTitle") or self._last.get("aiTitle") or summary,
            summary=summary,
            cwd=self._cwd,
            provider="anthropic",
            model=self._model,
            tags=[NAME],
            metadata={key: value for key, value in metadata.items() if value},
        )


class _Session:
    def __init__(self) -> None:
        self.conversation = Conversation(NAME, [], is_log=True)
        self._description = Description()
        self._replies: dict[str, list[v1.Turn]] = {}

    def to_turn(self, record: Json) -> v1.Turn:
        uuid, turn = values.label(record, "uuid"), None
        try:
            if uuid in self._description.uuids:
                return v1.Turn(role="event")
            turn = to_turn(record)
        finally:
            self._description.note(record, turn)
        turn.id = uuid
        if is_compaction(record) and self.conversation.turns:
            turn.replaces.last_id = self.conversation.turns[-1].id
        if reply := reply_id(record, turn):
            self._replies.setdefault(reply, []).append(turn)
        return turn

    def finish(self, origin: Origin) -> Conversation:
        conversation, description = self.conversation, self._description
        for lines in self._replies.values():
            _count_once(lines)
        # Use the last session id, because a resumed session starts with its predecessor's records.
        named = _SESSION_FILE.search(origin.name)
        session = description.session or (named[1] if named else conversation.turns[0].id)
        conversation.id = subagent_id(session, description.agent) if description.agent else session
        conversation.fields = description.fields(session)
        return conversation


def _is_injected(record: Json, turn: v1.Turn) -> bool:
    if record.get("isMeta") is True or record.get("isCompactSummary") is True:
        return True
    texts = [part.text for part in turn.parts if part.text]
    if typed := [text for text in texts if not _WRAPPER.match(text)]:
        # Move an editor's notes after what the user typed, so that the thread's title comes from
        # the user's words.
        if _REMARK.match(texts[0]) and len(texts) == len(turn.parts):
            ordered = typed + [text for text in texts if _WRAPPER.match(text)]
            for part, text in zip(turn.parts, ordered, strict=True):
                part.text = text
        return False
    return bool(texts)


def _count_once(lines: list[v1.Turn]) -> None:
    """Turn the running usage on a reply's lines into increments, so that it is counted once.

    The total cannot go on one line, because a stored turn never changes and the reply's other
    lines may come with a later import.
    """
    for name in logs.COUNTS:
        total = getattr(lines[-1].usage, name)
        counted = 0
        for turn in lines:
            added = max(0, min(getattr(turn.usage, name), total) - counted)
            setattr(turn.usage, name, added)
            counted += added


FORMAT = StreamFormat(NAME, recognizes, read)
