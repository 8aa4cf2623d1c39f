"""Writes turns in the format of ore, an agent framework. Turns imported from ore are unchanged."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, takewhile

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats.files import values
from threadd.formats.files.ore import NAME
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request import attachments

_WORD_START = re.compile("(?<=[a-z])(?=[A-Z])")


class TurnWriter:
    """`file` loads an artifact by id. `lost` counts the parts that ore cannot represent."""

    def __init__(self, file: Callable[[str], v1.Media | None]) -> None:
        self._file = file
        self.lost = 0

    def turns(self, turn: v1.Turn) -> list[Json]:
        """Convert a turn to the older shape, which is a list."""
        return [values.record_of(turn)] if turn.native.format == NAME else self._converted(turn)

    def tree(self, turns: Sequence[v1.Turn]) -> list[Json]:
        """Convert a history to the current shape. The last turn is the tip."""
        nodes: list[Json] = []
        hidden = _hidden(turns)
        for turn in turns:
            for node in (
                [values.record_of(turn)] if is_node(turn) else self._nodes(turn, turn.seq in hidden)
            ):
                parent = nodes[-1]["id"] if nodes else ""
                node = node if "id" in node else {"id": values.digest(parent, node)[:16]} | node
                # A turn that was added here may have come between a node and its parent.
                nodes.append(node | {"parent_id": parent} if parent else node)
        return nodes

    def _nodes(self, turn: v1.Turn, is_hidden: bool) -> Iterator[Json]:
        for written in self._converted(turn):
            artifacts = [_in_snake_case(artifact, turn.usage) for artifact in written["artifacts"]]
            node = written | {"artifacts": artifacts, "timestamp": turn.created_at.ToJsonString()}
            yield node | {"metadata": {"control": "skip"}} if is_hidden else node

    def _converted(self, turn: v1.Turn) -> list[Json]:
        """An event gives no turns, and ore needs tool results in separate ones."""
        if turn.role == "event":
            return []
        artifacts = [artifact for part in turn.parts for artifact in self._artifacts(part)]
        if (usage := turn.usage).ByteSize():
            prompt = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
            output = usage.output_tokens
            counts = {"PromptTokens": prompt, "CompletionTokens": output}
            artifacts.append(_artifact("usage", **counts, TotalTokens=prompt + output))
        speaker = "user" if turn.role == "tool" else turn.role
        runs = groupby(artifacts, lambda each: "tool" if each["kind"] == "tool_result" else speaker)
        return [{"role": role, "artifacts": list(run)} for role, run in runs]

    def _artifacts(self, part: v1.Part) -> Iterator[Json]:
        match part.WhichOneof("kind"):
            case "text":
                yield _artifact("text", Content=part.text)
            case "reasoning":
                yield _artifact("reasoning", Content=part.reasoning.text)
            case "tool_call":
                call = part.tool_call
                yield _artifact("tool_call", ID=call.id, Name=call.name, Arguments=call.arguments)
            case "tool_result":
                result = part.tool_result
                yield _artifact(
                    "tool_result",
                    ToolCallID=result.call_id,
                    Content=result.text,
                    Value=jsontext.loads(result.structured or "null", "a structured result"),
                    IsError=result.is_error,
                )
                for attached in attachments.parts_of(result):
                    yield from self._artifacts(attached)
            case "image" if url := self._url(part.image):
                yield _artifact("image", URL=url)
            case _:
                self.lost += 1

    def _url(self, media: v1.Media) -> str:
        found = self._file(media.artifact_id) if media.artifact_id else media
        return attachments.url_of(found) if found else ""


def is_node(turn: v1.Turn) -> bool:
    """Whether the turn was imported from a file in the current shape."""
    with suppress(InvalidInput):  # A turn may claim ore's format and not be in it.
        return turn.native.format == NAME and bool(values.label(values.record_of(turn), "id"))
    return False


def _hidden(turns: Sequence[v1.Turn]) -> set[int]:
    """The seqs of the turns that a rewind or a summary replaces, and ore must not send."""
    hidden: set[int] = set()
    for turn in reversed(turns):
        if turn.HasField("replaces") and turn.seq not in hidden:
            hidden.update(range(turn.replaces.first, turn.replaces.last + 1))
    return hidden - {turn.seq for turn in takewhile(lambda turn: turn.role == "system", turns)}


def _in_snake_case(artifact: Json, usage: v1.Usage) -> Json:
    kind, data = artifact["kind"], values.without(artifact["data"], "Value")
    data = {_WORD_START.sub("_", key).lower(): value for key, value in data.items()}
    if kind == "usage":
        cached = {
            name: getattr(usage, name) for name in ("cache_read_tokens", "cache_write_tokens")
        }
        data |= {name: count for name, count in cached.items() if count}
    return {"kind": kind, "data": {"kind": kind} | data}


def _artifact(kind: str, **data: object) -> Json:
    return {"kind": kind, "data": data}
