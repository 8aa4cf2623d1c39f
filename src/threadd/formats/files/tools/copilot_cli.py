"""The sessions of GitHub's Copilot CLI: `events.jsonl`, with lines of `{id, type, data}`.

A rewind cuts the file short. A fork repeats its source's events, with their ids and times.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from threadd import v1
from threadd.formats.files import logs, values
from threadd.formats.files.model import Conversation, Item, Origin, Result, StreamFormat
from threadd.formats.files.tools import common
from threadd.formats.messages import fields, media, parts
from threadd.formats.messages.fields import Json

NAME = "copilot-cli"

_TYPES = ("session.start", "session.resume", "user.message", "assistant.message")
_FORKED = re.compile(r"Forked from .*?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})", re.DOTALL)
_NAME = re.compile(r"^name: *(?![|>])(['\"]?)(.+?)\1\r?$", re.MULTILINE)


def recognizes(record: Any) -> bool:
    return values.kind(record, "type") in _TYPES and isinstance(record.get("data"), dict)


def read(items: Iterable[Item], origin: Origin) -> Iterator[Result]:
    state = _State(**origin.earlier.memory) if origin.earlier else _State()
    session = _Session(state)
    conversation = session.conversation
    yield from logs.read(items, conversation, session.to_turn, session.expand, origin.earlier)
    if not conversation.turns:
        return
    name = _NAME.search(common.nearby_text(origin, "workspace.yaml"))
    conversation.id = state.id = state.id or conversation.turns[0].id
    conversation.fields = values.thread_fields(
        title=_unquoted(*name.groups()) if name else "",
        cwd=state.cwd,
        model=state.model,
        tags=[NAME],
        metadata=common.metadata(git_branch=state.branch),
    )
    conversation.memory = vars(state)
    if state.is_uncounted and not state.counts_each_call:
        conversation.unread.add("usage")
    yield conversation


@dataclass
class _State:
    id: str = ""
    cwd: str = ""
    branch: str = ""
    model: str = ""
    started: int = 0
    # The id of the last turn.
    last: str = ""
    # The digest of a prompt that a hook or a message gave, until the other one repeats it.
    prompt: list[str] = field(default_factory=list)
    # By model, the tokens that turns already carry, in the order of `logs.COUNTS`.
    counted: dict[str, list[int]] = field(default_factory=dict)
    # Older versions give usage only at shutdown, so a reply since then is uncounted.
    counts_each_call: bool = False
    is_uncounted: bool = False


class _Session:
    def __init__(self, state: _State) -> None:
        self.conversation = Conversation(NAME, [], is_log=True, drops_undone=True)
        self._state = state
        self._ids: set[str] = set()
        self._totals: list[v1.Turn] = []

    def to_turn(self, event: Json) -> v1.Turn:
        id = values.label(event, "id")
        if id in self._ids:
            return v1.Turn(role="event")
        turn = self._convert(values.kind(event, "type"), fields.optional_child(event, "data"))
        if id:
            turn.id = common.turn_id(id)
            self._ids.add(id)
        return turn

    def expand(self, event: Json, turn: v1.Turn) -> list[v1.Turn]:
        state, time = self._state, turn.created_at.ToNanoseconds()
        totals, self._totals = self._totals, []
        turns = [turn, *(logs.implied(t, turn, "usage", n) for n, t in enumerate(totals, 1))]
        if agent := values.label(event, "agentId") or _caller(event):
            # A subagent's exchange is logged among the session's, whose model never sees it.
            turn.author, turn.injected = agent, turn.role == "user"
            turn.ClearField("replaces")
            turns += [common.hiding([turn], "subagent")] if turn.role != "event" else []
        is_copy = 0 < time < state.started
        for each in turns:
            if each.HasField("usage") and time:
                self.conversation.charges[each.id] = common.charge(each, is_copy)
        if is_copy:
            self.conversation.fork_point = turns[-1].id
        state.last = turns[-1].id
        return turns

    def _convert(self, kind: str, data: Json) -> v1.Turn:
        state, turn = self._state, v1.Turn(role="event")
        match kind:
            case "session.start":
                self._open(data)
            case "session.info" if data.get("infoType") == "fork":
                if source := _FORKED.match(values.label(data, "message")):
                    self.conversation.lineage = v1.Lineage(source_id=source[1])
            case "user.message":
                turn = self._prompt(kind, data, fields.string(data, "content", "data."))
            case "hook.start" if data.get("hookType") == "userPromptSubmitted":
                turn = self._prompt(kind, {}, values.label(data.get("input"), "prompt"))
            case "system.notification":
                turn = common.summary(fields.string(data, "content", "data."))
            case "assistant.message":
                turn = _reply(data)
                turn.model = state.model = turn.model or state.model
                state.prompt, state.is_uncounted = [], True
            case "tool.execution_complete":
                turn = _result(data)
                state.model = state.model or values.label(data, "model")
            case "session.model_change":
                state.model = values.label(data, "newModel") or state.model
            case "session.usage_record":
                turn = self._count(fields.child(data, "usage", "data."))
            case "session.shutdown":
                self._settle(fields.optional_child(data, "modelMetrics", "data."))
            case "session.compaction_complete" if data.get("success") is True:
                turn = _compaction(data, state.model)
                turn.replaces.last_id = state.last
            case "session.context_cleared":
                turn.replaces.last_id = state.last
        return turn

    def _open(self, data: Json) -> None:
        state, context = self._state, data.get("context")
        state.id = state.id or values.label(data, "sessionId")
        state.cwd, state.branch = values.label(context, "cwd"), values.label(context, "branch")
        state.model = values.label(data, "selectedModel")
        self.conversation.created = state.started = values.time(data, "startTime")

    def _prompt(self, kind: str, data: Json, text: str) -> v1.Turn:
        """With a hook, a prompt is logged twice. The first is the message."""
        earlier, digest = self._state.prompt, values.digest(text)
        content = [v1.Part(text=text)] if text else []
        if earlier and earlier[0] != kind and earlier[1] == digest:
            content, self._state.prompt = [], []
        else:
            self._state.prompt = [kind, digest]
        content += [_attachment(*each) for each in fields.children(data, "attachments", "data.")]
        is_typed = data.get("source") in (None, "user") and not data.get("isAutopilotContinuation")
        return v1.Turn(role="user" if content else "event", parts=content, injected=not is_typed)

    def _count(self, counts: Json) -> v1.Turn:
        usage, model = _usage(counts), values.label(counts, "model")
        before = self._state.counted.get(model) or [0] * len(logs.COUNTS)
        self._state.counted[model] = [a + b for a, b in zip(before, _listed(usage), strict=True)]
        self._state.counts_each_call = True
        return v1.Turn(role="event", usage=usage, model=model)

    def _settle(self, metrics: Json) -> None:
        """Add what the session's totals have beyond the usage that was counted so far."""
        state, at = self._state, "data.modelMetrics."
        for model in sorted(metrics):
            total = _listed(_usage(fields.child(fields.child(metrics, model, at), "usage", at)))
            before = state.counted.get(model)
            # In some versions the totals start again when a session is resumed.
            if not before or (sum(total) < sum(before) and not state.counts_each_call):
                before = [0] * len(total)
            state.counted[model] = list(map(max, total, before))
            rest = {n: max(0, a - b) for n, a, b in zip(logs.COUNTS, total, before, strict=True)}
            if any(rest.values()):
                name = values.label({"model": model}, "model")
                self._totals.append(v1.Turn(role="event", usage=v1.Usage(**rest), model=name))
        state.is_uncounted = False


def _caller(event: Json) -> str:
    return values.label(event.get("data"), "parentToolCallId")


def _reply(data: Json) -> v1.Turn:
    thinking, text = (values.label(data, key) for key in ("reasoningText", "content"))
    content = [parts.reasoning(thinking)] if thinking else []
    content += [v1.Part(text=text)] if text else []
    for call, at in fields.children(data, "toolRequests", "data."):
        name, arguments = fields.string(call, "name", at), fields.json_text(call, "arguments")
        content.append(parts.tool_call(values.label(call, "toolCallId"), name, arguments))
    return v1.Turn(role="assistant", parts=content, model=values.label(data, "model"))


def _result(data: Json) -> v1.Turn:
    text = values.label(data.get("result"), "content") or values.label(data.get("error"), "message")
    if data.get("isUserRequested") is True:
        return common.summary(text)  # The output of the user's `!` command answers no call.
    call_id, has_failed = values.label(data, "toolCallId"), data.get("success") is False
    result = parts.tool_result(call_id, "", [v1.Part(text=text)], has_failed)
    return v1.Turn(role="tool", parts=[result])


def _compaction(data: Json, model: str) -> v1.Turn:
    turn = common.summary(fields.optional_string(data, "summaryContent", "data."))
    # The session's totals leave these tokens out.
    if spent := fields.optional_child(data, "compactionTokensUsed", "data."):
        turn.usage.CopyFrom(_usage(spent))
        turn.usage.context_window, turn.model = 0, values.label(spent, "model") or model
    return turn


def _attachment(attachment: Json, at: str) -> v1.Part:
    data, media_type, name = (
        values.label(attachment, key) for key in ("data", "mimeType", "displayName")
    )
    if found := media.from_base64(data, media_type, name):
        return common.media_part(found)
    return parts.data("attachment", attachment, at)


def _usage(counts: Json) -> v1.Usage:
    prompt, output, read, written = (
        fields.tokens(counts, f"{name}Tokens", "usage.")
        for name in ("input", "output", "cacheRead", "cacheWrite")
    )
    return fields.usage(prompt=prompt, output=output, cache_read=read, cache_write=written)


def _listed(usage: v1.Usage) -> list[int]:
    return [getattr(usage, name) for name in logs.COUNTS]


def _unquoted(quote: str, text: str) -> str:
    """A YAML scalar on one line, which is all that is needed of workspace.yaml."""
    if quote == '"':
        return re.sub(r'\\(["\\])', r"\1", text)
    return text.replace("''", "'") if quote else text


FORMAT = StreamFormat(NAME, recognizes, read)
