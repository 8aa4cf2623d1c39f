"""One message of an OpenCode session as turns. A tool part holds both a call and its result."""

from typing import Any

from threadd import v1
from threadd.common.errors import InvalidInput, quoted
from threadd.formats.files import values
from threadd.formats.files.tools import common
from threadd.formats.messages import fields, media, parts
from threadd.formats.messages.fields import Json

# These parts record the tool's own steps and snapshots, and stay in the native form only.
_BOOKKEEPING = ("step-start", "step-finish", "snapshot", "patch", "retry", "agent", "compaction")
# OpenCode puts the content of such an attachment into a text part of its own.
_QUOTED_TYPES = ("text/plain", "application/x-directory")


def to_turns(message: Json) -> list[v1.Turn]:
    """The first turn has the message's usage."""
    info = fields.child(message, "info")
    if (role := values.kind(info, "role")) not in ("user", "assistant"):
        raise InvalidInput(f"role {quoted(role)} is unknown; give user or assistant")
    blocks = list(fields.children(message, "parts"))
    if role == "user":
        return [_prompt(blocks)]
    model, provider = values.label(info, "modelID"), values.label(info, "providerID")
    turns = _reply(blocks)
    for turn in turns:
        if turn.role != "tool":
            turn.model, turn.provider = model, provider
    # In older versions a message had many steps, and only the last one's tokens.
    steps = [block for block, _ in blocks if values.kind(block, "type") == "step-finish"]
    if counted := [step for step in steps if step.get("tokens")] or [info] * ("tokens" in info):
        turns[0].usage.CopyFrom(_usage(counted))
    return turns


def is_unfinished(message: Any) -> bool:
    """OpenCode stores a message before its parts, and a reply's zero tokens before the reply."""
    info = message.get("info") if isinstance(message, dict) else None
    if not isinstance(info, dict):
        return False
    if values.kind(info, "role") == "user":
        return "parts" in message and not message["parts"]
    has_ended = values.label(info.get("time"), "completed") or info.get("error")
    return "tokens" in info and "time" in info and not has_ended and not info.get("finish")


def has_failed(message: Json) -> bool:
    """Whether OpenCode leaves the reply out of later requests. An interrupted one stays."""
    error = message["info"].get("error")
    return bool(error) and values.label(error, "name") != "MessageAbortedError"


def compaction(message: Json) -> Json | None:
    blocks = (block for block, _ in fields.children(message, "parts"))
    return next((block for block in blocks if values.kind(block, "type") == "compaction"), None)


def _prompt(blocks: list[tuple[Json, str]]) -> v1.Turn:
    """What the person typed goes first, since a thread's title comes from it."""
    typed: list[v1.Part] = []
    added: list[v1.Part] = []
    for block, at in blocks:
        if not block.get("ignored") and (part := _content(block, at)):
            (added if block.get("synthetic") else typed).append(part)
    if not (typed or added):
        return v1.Turn(role="event")
    return v1.Turn(role="user", parts=typed + added, injected=not typed)


def _reply(blocks: list[tuple[Json, str]]) -> list[v1.Turn]:
    turns, results = [v1.Turn(role="assistant")], v1.Turn(role="tool")
    for block, at in blocks:
        if values.kind(block, "type") == "tool":
            state = fields.child(block, "state", at)
            id, name = values.label(block, "callID"), fields.string(block, "tool", at)
            turns[-1].parts.append(parts.tool_call(id, name, fields.json_text(state, "input")))
            if values.kind(state, "status") in ("completed", "error"):
                results.parts.append(_result(id, name, state, f"{at}state."))
                values.stamp(results, values.time(fields.optional_child(state, "time"), "end"))
        elif part := _content(block, at):
            if results.parts:
                turns += [results, v1.Turn(role="assistant", created_at=results.created_at)]
                results = v1.Turn(role="tool")
            turns[-1].parts.append(part)
    if not turns[0].parts:
        turns[0].role = "event"
    return [*turns, results] if results.parts else turns


def _content(block: Json, at: str) -> v1.Part | None:
    match kind := values.kind(block, "type"):
        case "text":
            return v1.Part(text=text) if (text := fields.string(block, "text", at)) else None
        case "reasoning":
            signed = fields.optional_child(block, "metadata", at).get("anthropic")
            signature = values.label(signed, "signature")
            return parts.reasoning(fields.string(block, "text", at), signature, "anthropic")
        case "subtask":
            return v1.Part(text=fields.string(block, "prompt", at))
        case "file":
            url, media_type, name = (values.label(block, k) for k in ("url", "mime", "filename"))
            if media_type in _QUOTED_TYPES:
                return None
            if found := media.from_url(url, media_type, name):
                return common.media_part(found)
    return None if kind in _BOOKKEEPING else parts.data(kind or "part", block, at)


def _result(id: str, name: str, state: Json, at: str) -> v1.Part:
    has_failed = values.kind(state, "status") == "error"
    text = v1.Part(text=fields.json_text(state, "error" if has_failed else "output"))
    files = (_content(*each) for each in fields.children(state, "attachments", at))
    return parts.tool_result(id, name, [text, *filter(None, files)], has_failed)


def _usage(steps: list[Json]) -> v1.Usage:
    """OpenCode gives one cost for all kinds of token. It is kept as the output's."""
    usage = v1.Usage()
    for step in steps:
        tokens = fields.optional_child(step, "tokens")
        cache = fields.optional_child(tokens, "cache", "tokens.")
        fresh, output, reasoning, total = (
            fields.tokens(tokens, key, "tokens.")
            for key in ("input", "output", "reasoning", "total")
        )
        read, written = (fields.tokens(cache, key, "tokens.cache.") for key in ("read", "write"))
        # Older versions counted the reasoning within the output, as their total shows.
        if total != fresh + output + read + written:
            output += reasoning
        usage.input_tokens += fresh
        usage.output_tokens += output
        usage.cache_read_tokens += read
        usage.cache_write_tokens += written
        usage.output_cost += common.cost(step, "cost")
        usage.context_window = fresh + output + read + written
    return usage
