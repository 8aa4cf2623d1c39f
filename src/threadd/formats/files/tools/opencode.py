"""OpenCode's sessions, as it exports them: `{info, messages: [{info, parts}]}`.

`opencode_database` gives the same records. Before the database, OpenCode kept a file for each
session, message and part; a session's file is read with the others that belong to it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.formats.files import logs, values
from threadd.formats.files.model import (
    Conversation,
    Item,
    Origin,
    Problem,
    Result,
    StreamFormat,
)
from threadd.formats.files.names import file_stem
from threadd.formats.files.tools import common, opencode_messages
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

NAME = "opencode"

_UNTITLED = ("New session - 20", "Child session - 20")


def recognizes(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    is_export = isinstance(record.get("info"), dict) and "messages" in record
    if is_export and isinstance(listed := record["messages"], list) and listed:
        return isinstance(listed[0], dict) and "info" in listed[0]
    is_session = _is_session(record["info"] if is_export else record)
    return is_session or _is_message(record) or _is_fragment(record)


def read(items: Iterable[Item], origin: Origin) -> Iterator[Result]:
    loose = []
    for item in items:
        if isinstance(item, Problem):
            yield item
        elif _is_message(item.value):
            loose.append(item.value)
        elif not _is_fragment(item.value):
            yield from _read_session(item.value, item.line, origin)
    if loose:
        info = {"id": values.label(loose[0]["info"], "sessionID", "id")}
        yield from _read_session({"info": info, "messages": loose}, 1, origin)


def _read_session(value: Any, line: int, origin: Origin) -> Iterator[Result]:
    try:
        record = fields.as_object(value)
        record = _assembled(record, origin) if _is_session(record) else record
        yield from _Session(record, line).read()
    except InvalidInput as error:
        yield Problem(line, str(error))


def _is_message(record: Any) -> bool:
    """OpenCode's server lists a session's messages without the session."""
    return (
        isinstance(record, dict)
        and "parts" in record
        and bool(values.kind(record.get("info"), "role"))
    )


def _is_session(info: Json) -> bool:
    return values.label(info, "id").startswith("ses_") and isinstance(info.get("time"), dict)


def _is_fragment(record: Any) -> bool:
    """Whether this is the file of a message or a part, which is read with its session's."""
    return values.label(record, "id").startswith(("msg_", "prt_")) and "sessionID" in record


def _assembled(info: Json, origin: Origin) -> Json:
    def children(kind: str, owner: Json) -> list[Json]:
        folder = f"../../{kind}/{file_stem(values.label(owner, 'id'))}"
        paths = [f"{folder}/{name}" for name in origin.listing(folder) if name.endswith(".json")]
        loaded = (jsontext.loads(common.nearby_text(origin, path), path) for path in paths)
        return list(map(fields.as_object, loaded))

    listed = sorted(children("message", info), key=_created)
    if not listed and origin.nearby("../../migration") is None:
        raise InvalidInput("the session's messages are not near it; import OpenCode's `storage`")
    return {"info": info, "messages": [{"info": m, "parts": children("part", m)} for m in listed]}


def _created(info: Json) -> int:
    return values.time(fields.optional_child(info, "time"), "created")


class _Session:
    def __init__(self, record: Json, line: int) -> None:
        self._record, self._info = record, fields.child(record, "info")
        self._conversation = Conversation(NAME, [], is_log=True, drops_undone=True, line=line)
        self._conversation.created = _created(self._info)
        self._occurrences = Counter[str]()
        # By message id: its turns, in order, and for a compaction the first message that it keeps.
        self._turns: dict[str, list[v1.Turn]] = {}
        self._compactions: dict[str, str] = {}

    def read(self) -> Iterator[Result]:
        conversation, listed = self._conversation, values.array(self._record, "messages")
        conversation.id = values.label(self._info, "id")
        if listed and opencode_messages.is_unfinished(listed[-1]):
            listed = listed[:-1]
            conversation.unread.add(common.UNFINISHED)
        for index, message in enumerate(listed):
            try:
                self._add(fields.as_object(message))
            except InvalidInput as error:
                cause = f"session {quoted(conversation.id)}: messages[{index}]: {error}"
                yield Problem(conversation.line, cause)
        if self._turns:
            conversation.id = conversation.id or next(iter(self._turns.values()))[0].id
            yield self._finish()

    def _add(self, message: Json) -> None:
        info, conversation = fields.child(message, "info"), self._conversation
        id, time = values.label(info, "id"), _created(info)
        turns = opencode_messages.to_turns(message)
        # A fork gives its copies new ids but keeps their times, so the time names a message.
        identity = values.digest(turns[0].role, time or id)
        self._occurrences[identity] += 1
        first = values.keep(turns[0], NAME, message)
        first.id = logs.derived_id(identity, self._occurrences[identity])
        values.stamp(first, time)
        for number, turn in enumerate(turns[1:], 1):
            own_time = turn.created_at.ToNanoseconds()
            values.stamp(logs.implied(turn, first, "part", number), own_time)
        is_copy = 0 < time < conversation.created
        if first.HasField("usage") and time:
            conversation.charges[first.id] = common.charge(first, is_copy)
        if (request := opencode_messages.compaction(message)) is not None:
            self._compactions[id] = values.label(request, "tail_start_id")
        if opencode_messages.has_failed(message):
            turns.append(common.hiding(turns, "withheld"))
        elif info.get("summary") is True and info.get("finish"):
            self._compact(first, values.label(info, "parentID"))
        self._turns[id if id and id not in self._turns else first.id] = turns

    def _compact(self, summary: v1.Turn, request: str) -> None:
        """The summary takes the place of the messages before the tail that is kept."""
        if request in self._compactions:
            ids, tail = list(self._turns), self._compactions[request]
            if end := ids.index(tail if tail in self._turns else request):
                summary.replaces.last_id = self._turns[ids[end - 1]][-1].id
            # Models take no history that starts with a reply, so it is sent as the user's.
            summary.role, summary.injected = "user", True

    def _finish(self) -> Conversation:
        conversation, info = self._conversation, self._info
        times = fields.optional_child(info, "time", "info.")
        conversation.updated = values.time(times, "updated")
        # After `/undo`, the messages from this one on wait for `/redo` or the next prompt.
        ids, undone = list(self._turns), values.label(info.get("revert"), "messageID")
        live = ids.index(undone) if undone in ids else len(ids)
        messages = ((turns, n < live) for n, turns in enumerate(self._turns.values()))
        conversation.turns = common.with_rewinds(messages, conversation.updated)
        last = next((turn for turn in reversed(conversation.turns) if turn.model), v1.Turn())
        title = values.label(info, "title")
        conversation.fields = values.thread_fields(
            title="" if title.startswith(_UNTITLED) else title,
            cwd=values.label(info, "directory"),
            provider=last.provider,
            model=last.model,
            archived=bool(times.get("archived")),
            tags=[NAME],
            metadata=common.metadata(parent_thread=values.label(info, "parentID")),
        )
        conversation.rest = self._record | {"messages": []}
        return conversation


FORMAT = StreamFormat(NAME, recognizes, read)
