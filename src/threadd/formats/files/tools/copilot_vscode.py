"""The chats of Copilot in VS Code: a session with `requests`, or a log of changes to one."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.formats.files import logs, values
from threadd.formats.files.model import Conversation, Item, Origin, Problem, Result, StreamFormat
from threadd.formats.files.tools import common, copilot_responses
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

NAME = "copilot-vscode"

# The kinds of entry in a log.
_INITIAL, _SET, _PUSH, _DELETE = range(4)
# The values of a request's `modelState` while its response is awaited, or waits for the user.
_UNFINISHED = (0, 4)
_FILE_ID = re.compile(r"[cC]hatSessions/([^/.]+)[^/]*$")


def recognizes(record: Any) -> bool:
    if isinstance(record, dict) and record.get("kind") == _INITIAL:
        record = record.get("v")
    if not isinstance(record, dict) or not isinstance(requests := record.get("requests"), list):
        return False
    is_request = bool(requests) and isinstance(requests[0], dict) and "response" in requests[0]
    is_chat = not {"responderUsername", "creationDate"}.isdisjoint(record)
    return is_chat or (is_request and "message" in requests[0])


def read(items: Iterable[Item], origin: Origin) -> Iterator[Result]:
    session: Json = {}
    # Every request that the log ever had, since one that was undone or edited leaves the list.
    requests: dict[str, Json] = {}
    for item in items:
        if isinstance(item, Problem):
            yield item
            continue
        try:
            entry = fields.as_object(item.value)
            if "kind" not in entry and session:
                yield from _conversation(session, requests, origin)
                requests = {}
            session = _apply(session, entry)
            requests |= _by_id(session)
        except InvalidInput as error:
            yield Problem(item.line, str(error))
    yield from _conversation(session, requests, origin)


def _apply(session: Json, entry: Json) -> Json:
    if (kind := entry.get("kind", _INITIAL)) == _INITIAL:
        return fields.child(entry, "v") if "kind" in entry else entry
    try:
        *path, key = entry["k"]
        holder: Any = session
        for step in path:
            holder = holder[step]
        if kind == _PUSH:
            held = (holder.get(key) if isinstance(holder, dict) else holder[key]) or []
            holder[key] = held[: entry.get("i")] + (entry.get("v") or [])
        elif kind in (_SET, _DELETE):
            holder[key] = entry.get("v")
        else:
            raise ValueError(kind)
    except (LookupError, TypeError, ValueError):
        raise InvalidInput("the change does not fit the session as it then was") from None
    return session


def _by_id(session: Json) -> dict[str, Json]:
    listed = enumerate(fields.children(session, "requests"))
    return {values.label(request, "requestId") or str(n): request for n, (request, _) in listed}


def _conversation(session: Json, requests: dict[str, Json], origin: Origin) -> Iterator[Result]:
    conversation = Conversation(NAME, [], is_log=True, drops_undone=True)
    try:
        live = _by_id(session)
        conversation.created = values.time(session, "creationDate")
    except InvalidInput as error:
        yield Problem(1, str(error))
        return
    exchanges, rounds = [], dict[str, str]()
    for id, request in requests.items():
        state = request.get("modelState")
        is_last = id == next(reversed(live), None)
        if is_last and isinstance(state, dict) and state.get("value") in _UNFINISHED:
            conversation.unread.add(common.UNFINISHED)
            continue
        try:
            turns = _exchange(id, request, rounds)
        except InvalidInput as error:
            yield Problem(1, f"request {quoted(id)}: {error}")
            continue
        if not copilot_responses.has_all_usage(request):
            conversation.unread.add("usage")
        exchanges.append((turns, id in live and not request.get("shouldBeRemovedOnSend")))
    if not exchanges:
        if conversation.unread:
            yield Problem(1, "its only request is still being answered", unfinished=True)
        return
    conversation.turns = common.with_rewinds(exchanges)
    named = _FILE_ID.search(origin.name)
    conversation.id = values.label(session, "sessionId") or values.label(
        {"file": named and named[1], "turn": conversation.turns[0].id}, "file", "turn"
    )
    conversation.fields = values.thread_fields(
        title=values.label(session, "customTitle"),
        cwd=_folder(origin),
        model=next((turn.model for turn in reversed(conversation.turns) if turn.model), ""),
        tags=[NAME],
    )
    # The text in the input box was never sent, and the repository's state can be huge.
    conversation.rest = values.without(session, "inputState", "repoData") | {"requests": []}
    yield conversation


def _exchange(id: str, request: Json, rounds: dict[str, str]) -> list[v1.Turn]:
    """A request's turns. `rounds` collects, by a round of calls, the id of its last turn."""
    message = request.get("message")
    text = message if isinstance(message, str) else values.label(message, "text")
    prompt = v1.Turn(role="user", parts=[v1.Part(text=jsontext.well_formed(text))])
    prompt.id = common.turn_id(id, text)
    prompt.injected = request.get("isSystemInitiated") is True
    values.stamp(prompt, values.time(request, "timestamp"))
    turns = [values.keep(prompt, NAME, request)]
    for number, (round, turn) in enumerate(copilot_responses.to_turns(request), 1):
        turns.append(logs.implied(turn, prompt, "response", number))
        rounds[round] = turn.id
    round, summary = copilot_responses.summary(request)
    if summary and round and round in rounds:
        turns.append(logs.implied(common.summary(summary), prompt, "summary"))
        turns[-1].replaces.last_id = rounds[round]
    return turns


def _folder(origin: Origin) -> str:
    with suppress(InvalidInput, ValueError):
        workspace = jsontext.loads(common.nearby_text(origin, "../workspace.json"), "workspace")
        return unquote(urlsplit(values.label(workspace, "folder")).path)
    return ""


FORMAT = StreamFormat(NAME, recognizes, read)
