"""kodelet's conversation records, with `rawMessages` in the provider's format."""

import math
from decimal import Decimal
from functools import partial
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.formats.files import message_lists, values
from threadd.formats.files.model import Conversation, DocumentFormat, Origin
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

NAME = "kodelet"

TOKENS = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheCreationInputTokens": "cache_write_tokens",
    "cacheReadInputTokens": "cache_read_tokens",
    "currentContextWindow": "context_window",
    "maxContextWindow": "max_context_window",
}
COSTS = {
    "inputCost": "input_cost",
    "outputCost": "output_cost",
    "cacheCreationCost": "cache_write_cost",
    "cacheReadCost": "cache_read_cost",
}
FORK = "conversation_fork"
PROVIDER_FORMATS = {"anthropic": "anthropic", "google": "gemini"}
# State under these prefixes would not be the thread's own.
_SCOPES = ("user:", "app:", "temp:")


def recognizes(record: Any) -> bool:
    return isinstance(record, dict) and "rawMessages" in record


def read(record: Any, origin: Origin) -> Conversation:
    record = fields.as_object(record)
    turns = _read_turns(record)
    metadata, others = values.split_pairs(record, "metadata")
    state = {key: value for key, value in others.items() if _fits_state(key, value)}
    unplaced = _place_results(turns, fields.optional_child(record, "toolResults"))
    return Conversation(
        NAME,
        turns,
        id=values.label(record, "id"),
        fields=values.thread_fields(
            summary=values.label(record, "summary"),
            cwd=values.label(record, "cwd"),
            provider=values.label(record, "provider"),
            model=metadata.get("model"),
            metadata=metadata,
        ),
        state=state,
        rest=values.emptied(
            record, rawMessages=[], metadata=values.without(others, *state), toolResults=unplaced
        ),
        created=values.time(record, "createdAt"),
        updated=values.time(record, "updatedAt"),
        usage=read_usage(fields.optional_child(record, "usage")),
        lineage=read_lineage(others.get(FORK)),
    )


def _fits_state(key: str, value: Any) -> bool:
    is_own = key != FORK and not key.startswith(_SCOPES)
    return is_own and not isinstance(value, str) and values.is_pair(key, "")


def _read_turns(record: Json) -> list[v1.Turn]:
    listed = values.array(record, "rawMessages")
    format = PROVIDER_FORMATS.get(values.kind(record, "provider"))
    if not format and any(values.label(message, "type") for message in listed):
        format = "openai-responses"
    format = format or message_lists.format_of(listed) or "openai-chat"
    return values.chain(values.each(record, "rawMessages", partial(_read_message, format)))


def _read_message(format: str, message: Json) -> tuple[v1.Turn, Any]:
    item = _responses_item(message) if format == "openai-responses" else message
    turn = message_lists.read_message(format, item)
    turn.ClearField("usage")
    # The provider would refuse this message, so its native format is kodelet's instead.
    if item is not message or message_lists.is_respelled(format, item):
        values.keep(turn, NAME, message)
    return turn, _without_cache_marks(message) | {"role": turn.role}


def _responses_item(stored: Json) -> Json:
    """Rebuild a Responses API item. kodelet flattens them, and keeps the original of only some."""
    if isinstance(stored.get("raw_item"), dict):
        return {"type": stored.get("type"), "role": stored.get("role"), **stored["raw_item"]}
    if stored.get("type") == "reasoning" and isinstance(stored.get("content"), str):
        return {"type": "reasoning", "summary": [{"text": stored["content"]}]}
    if isinstance(stored.get("raw_output"), list):
        return stored | {"output": stored["raw_output"]}
    return stored


def _without_cache_marks(message: Json) -> Json:
    """Drop `cache_control`, which moves at every request and so must not affect a turn's id."""
    if not isinstance(blocks := message.get("content"), list):
        return message
    unmarked = [values.without(b, "cache_control") if isinstance(b, dict) else b for b in blocks]
    return message | {"content": unmarked}


def _place_results(turns: list[v1.Turn], results: Json) -> Json:
    """Put each structured result on its tool result, and return those that have none."""
    unplaced = dict(results)
    for turn in turns:
        for part in turn.parts:
            if part.HasField("tool_result") and (call := part.tool_result.call_id) in results:
                part.tool_result.structured = jsontext.dumps(results[call])
                name = values.label(results[call], "toolName")
                part.tool_result.name = part.tool_result.name or name
                unplaced.pop(call, None)
    return unplaced


def read_usage(written: Json) -> v1.Usage:
    usage = v1.Usage(
        **{ours: fields.tokens(written, key, "usage.") for key, ours in TOKENS.items()}
    )
    for key, ours in COSTS.items():
        cost = written.get(key) or 0
        if type(cost) not in (int, Decimal) or not 0 <= float(Decimal(cost)) < math.inf:
            raise fields.wrong(f"usage.{key}", cost, "a cost of 0 or more")
        setattr(usage, ours, float(cost))
    return usage


def read_lineage(fork: Any) -> v1.Lineage | None:
    if not (source := values.label(fork, "source_conversation_id")):
        return None
    initiator = fork.get("initiator")
    names = {key: values.label(initiator, key) for key in ("type", "extension_id", "tool_name")}
    return v1.Lineage(
        source_id=source,
        root_id=values.label(fork, "root_conversation_id") or source,
        depth=fields.tokens(fork, "depth", f"metadata.{FORK}.") or 1,
        mode=values.label(fork, "mode"),
        initiator=v1.Initiator(**names) if initiator else None,
    )


FORMAT = DocumentFormat(NAME, recognizes, read)
