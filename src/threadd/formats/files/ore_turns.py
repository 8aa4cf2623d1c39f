"""Writes turns in the format of ore, an agent framework. Turns imported from ore are unchanged."""

from collections.abc import Callable, Iterator
from itertools import groupby

from threadd import v1
from threadd.common import jsontext
from threadd.formats.files import values
from threadd.formats.files.ore import NAME
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request import attachments


class TurnWriter:
    """`file` loads an artifact by id. `lost` counts the parts that ore cannot represent."""

    def __init__(self, file: Callable[[str], v1.Media | None]) -> None:
        self._file = file
        self.lost = 0

    def turns(self, turn: v1.Turn) -> list[Json]:
        """Convert a turn. An event gives no turns, and ore needs tool results in separate ones."""
        if turn.native.format == NAME:
            return [values.record_of(turn)]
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


def _artifact(kind: str, **data: object) -> Json:
    return {"kind": kind, "data": data}
