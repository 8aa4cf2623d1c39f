"""The response to one request of a VS Code chat, as turns.

In agent mode, `result.metadata` has the rounds of calls as the model saw them. Otherwise there is
only `response`, the parts that the chat view shows.
"""

from collections.abc import Iterator
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.formats.files import values
from threadd.formats.messages import fields, parts
from threadd.formats.messages.fields import Json

_AT = "result.metadata."


def to_turns(request: Json) -> list[tuple[str, v1.Turn]]:
    """The turns, each with the id of its round, if it has one. The last reply has the usage."""
    metadata = _metadata(request)
    turns = list(_rounds(metadata)) or [("", turn) for turn in _shown(request)]
    model = values.label(metadata, "resolvedModel") or values.label(request, "modelId")
    replies = [turn for _, turn in turns if turn.role == "assistant"]
    for turn in replies:
        turn.model = model.removeprefix("copilot/")
    if replies and (usage := _usage(request)):
        replies[-1].usage.CopyFrom(usage)
    return turns


def has_all_usage(request: Json) -> bool:
    """VS Code keeps the prompt tokens of a request's last round only, and once kept none."""
    return bool(_usage(request)) and len(_metadata(request).get("toolCallRounds") or ()) <= 1


def summary(request: Json) -> tuple[str, str]:
    """The id of the last round that the request's summary covers, and the summary."""
    metadata = _metadata(request)
    listed = [each for each, _ in fields.children(metadata, "summaries", _AT)]
    last = listed[-1] if listed else metadata.get("summary")
    return values.label(last, "toolCallRoundId"), values.label(last, "text")


def _metadata(request: Json) -> Json:
    return fields.optional_child(fields.optional_child(request, "result"), "metadata", "result.")


def _rounds(metadata: Json) -> Iterator[tuple[str, v1.Turn]]:
    answers = fields.optional_child(metadata, "toolCallResults", _AT)
    for round, at in fields.children(metadata, "toolCallRounds", _AT):
        thinking = _text(fields.optional_child(round, "thinking", at).get("text"))
        text = values.label(round, "response")
        content = [parts.reasoning(thinking)] if thinking else []
        content += [v1.Part(text=text)] if text else []
        results = []
        for call, inner in fields.children(round, "toolCalls", at):
            id, name = values.label(call, "id"), fields.string(call, "name", inner)
            content.append(parts.tool_call(id, name, fields.json_text(call, "arguments")))
            if id in answers:
                results.append(parts.tool_result(id, name, [v1.Part(text=_text(answers[id]))]))
        for role, found in (("assistant", content), ("tool", results)):
            if found:
                yield values.label(round, "id"), v1.Turn(role=role, parts=found)


def _shown(request: Json) -> list[v1.Turn]:
    turns = [v1.Turn(role="assistant")]
    for item, _ in fields.children(request, "response"):
        content = turns[-1].parts
        match values.kind(item, "kind"):
            case "" | "markdowncontent" | "markdownvuln":
                _extend(turns[-1], _text(item))
            case "inlinereference":
                target = item.get("inlineReference")
                name = values.label(item, "name") or values.label(target, "name", "path")
                _extend(turns[-1], f"`{name}`" if name else "")
            case "thinking" if thinking := _text(item):
                content.append(parts.reasoning(thinking))
            case "toolinvocationserialized":
                id, name = values.label(item, "toolCallId"), values.label(item, "toolId") or "tool"
                arguments = fields.json_text(item, "toolSpecificData") or "{}"
                content.append(parts.tool_call(id, name, arguments))
                told = _text(item.get("pastTenseMessage") or item.get("invocationMessage"))
                result = parts.tool_result(id, name, [v1.Part(text=told)])
                turns += [v1.Turn(role="tool", parts=[result]), v1.Turn(role="assistant")]
    return [turn for turn in turns if turn.parts]


def _extend(turn: v1.Turn, text: str) -> None:
    if turn.parts and turn.parts[-1].HasField("text"):
        turn.parts[-1].text += text
    elif text:
        turn.parts.add(text=text)


def _text(value: Any) -> str:
    """The text in a string, in Markdown's wrapper, or in the tree of a rendered prompt."""
    if isinstance(value, list):
        return "".join(map(_text, value))
    if not isinstance(value, dict):
        return jsontext.well_formed(value) if isinstance(value, str) else ""
    keys = (key for key in ("text", "value", "content", "node", "children") if key in value)
    return "\n" * (value.get("lineBreakBefore") is True) + _text(value.get(next(keys, "")))


def _usage(request: Json) -> v1.Usage | None:
    """Versions keep the counts in three places."""
    result = fields.optional_child(request, "result")
    for counts in (request, fields.optional_child(result, "usage", "result."), _metadata(request)):
        if prompt := fields.tokens(counts, "promptTokens", ""):
            output = fields.tokens(counts, "completionTokens", "")
            output = output or fields.tokens(counts, "outputTokens", "")
            return fields.usage(prompt=prompt, output=output, cache_read=0)
    return None
