"""Exports a thread as a kodelet record. What was imported from kodelet keeps its spelling."""

from collections.abc import Iterator
from typing import Any

from threadd import v1
from threadd.apps.exporter import requests
from threadd.apps.exporter.source import Source, line, put, put_times
from threadd.common import jsontext
from threadd.formats import messages
from threadd.formats.files import values
from threadd.formats.files.kodelet import COSTS, FORK, NAME, PROVIDER_FORMATS, TOKENS, read_usage
from threadd.formats.files.settings import STATE_KEY
from threadd.formats.files.values import record_of
from threadd.formats.messages.fields import Json, optional_child

_PROVIDERS = {format: provider for provider, format in PROVIDER_FORMATS.items()}


def write(source: Source) -> Iterator[bytes]:
    thread = source.thread
    rest = source.rest(NAME)
    format = _format(source, bool(rest))
    record = rest or {
        "id": thread.id,
        "rawMessages": [],
        "createdAt": thread.created_at.ToJsonString(),
        "updatedAt": thread.updated_at.ToJsonString(),
    }
    provider = thread.provider or ("" if rest else _PROVIDERS.get(format, "openai"))
    for key, text in (("cwd", thread.cwd), ("provider", provider), ("summary", thread.summary)):
        if values.label(record, key) != text:
            record[key] = text
    put_times(record, thread, "createdAt", "updatedAt")
    put(record, "rawMessages", _messages(source, format, bool(rest)))
    if not rest or read_usage(optional_child(record, "usage")) != thread.usage:
        record["usage"] = {
            key: getattr(thread.usage, ours) for key, ours in (TOKENS | COSTS).items()
        }
    put(record, "metadata", _metadata(source, optional_child(record, "metadata"), bool(rest)))
    put(record, "toolResults", optional_child(record, "toolResults") | _results(source.turns))
    yield line(record)


def _format(source: Source, is_imported: bool) -> str:
    """Choose the messages' format. It must match the provider, by which kodelet parses them."""
    provider = source.thread.provider.strip().lower()
    natives = (turn.native.format for turn in source.turns)
    first = next((format for format in natives if format in messages.FORMATS), "openai-chat")
    if is_imported or (not provider and first in _PROVIDERS):
        return PROVIDER_FORMATS.get(provider, first)
    return PROVIDER_FORMATS.get(provider, "openai-chat")


def _messages(source: Source, format: str, is_imported: bool) -> list[Any]:
    if is_imported and all(turn.native.format in (format, NAME) for turn in source.turns):
        return [record_of(turn) for turn in source.turns]
    request = requests.fields(format, source)
    listed: list[Any] = request.pop("messages", None) or request.pop("contents", [])
    listed = listed or request.pop("input", [])
    if any(request.values()):
        source.warn("left out its system prompt, for which kodelet has no place")
    return listed


def _metadata(source: Source, others: Json, is_imported: bool) -> Json:
    thread = source.thread
    pairs = dict(sorted(thread.metadata.items()))
    metadata = others | values.without(source.state, STATE_KEY) | pairs
    if thread.HasField("lineage") and not (is_imported and source.is_original):
        metadata[FORK] = _fork(thread.lineage)
    return metadata


def _fork(lineage: v1.Lineage) -> Json:
    fork = {
        "version": 1,
        "source_conversation_id": lineage.source_id,
        "root_conversation_id": lineage.root_id,
        "depth": lineage.depth,
        "mode": lineage.mode,
    }
    initiator = {field.name: text for field, text in lineage.initiator.ListFields()}
    return fork | {"initiator": initiator} if initiator else fork


def _results(turns: list[v1.Turn]) -> Json:
    results = (part.tool_result for turn in turns for part in turn.parts)
    return {
        result.call_id: jsontext.loads(result.structured, "a structured result")
        for result in results
        if result.structured
    }
