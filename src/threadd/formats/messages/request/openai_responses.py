"""Requests for OpenAI's Responses: `input`."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from threadd import v1
from threadd.formats.messages import openai_responses
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request import attachments
from threadd.formats.messages.request.model import (
    Dialect,
    Fix,
    Message,
    Options,
    Piece,
    Repairs,
    Step,
)

# Calls that any text can answer. The others need an output of their own kind.
_ANSWERED_BY_TEXT = {"function_call": "arguments", "custom_tool_call": "input"}
# A stored item may have these fields of a response, or of an SDK's own, but no request.
_NOT_SENT = ("model", "usage", "created_by", "parsed_arguments", "provider_data")
# The Agents SDK gives this id to the items that it makes of another API's reply.
_PLACEHOLDER_ID = "__fake_id__"
# A dump of the SDK's objects has null for each absent field. The API refuses many, and needs these.
_REQUIRED_NULLS = ("code", "keys", "outputs", "result", "parameters", "strict")
# The JSON under these keys is the caller's own, in which null is a value.
_CALLERS_JSON = ("arguments", "input_schema", "output_schema", "parameters")


def _kind(item: Json) -> str:
    return item.get("type") or "message"


def _adopt(native: Json, turn: v1.Turn) -> list[Piece] | None:
    """An item is sent as a whole, so each of its pieces has the item as its JSON."""
    kind = _kind(native)
    if kind == "message" and not isinstance(content := native.get("content"), str):
        prefixes = ("output_", "refusal") if turn.role == "assistant" else "input_"
        if not content or not all(block["type"].startswith(prefixes) for block in content):
            return None
    is_text_output = turn.role == "tool" and kind.removesuffix("_output") in _ANSWERED_BY_TEXT
    if is_text_output and not isinstance(native.get("output"), str | list):
        return None
    return [Piece(turn.seq, part, native) for part in turn.parts]


def _write(steps: list[Step], options: Options, repairs: Repairs) -> Json:
    items: list[Json] = []
    seen: set[str] = set()
    for step in steps:
        _rebuild_unmatched(step, repairs)
        for message in (*_without_unusable_reasoning(step.messages, seen, repairs), *step.results):
            items += (repairs.checked([message], item) for item in _items(message))
    return {"input": items}


def _rebuild_unmatched(step: Step, repairs: Repairs) -> None:
    """Drop the native JSON of a call and output of different kinds, so that they are rebuilt."""
    for message in step.messages:
        for call in message.of_kind("tool_call"):
            result = call.partner
            if result and (result.own is None or _kind(result.own) != _output_kind(call)):
                result.own = None
                if call.own and _kind(call.own) not in _ANSWERED_BY_TEXT:
                    call.own = message.native = None
                    repairs.reshaped(call.seq)


def _output_kind(call: Piece) -> str:
    return f"{_kind(call.own) if call.own else 'function_call'}_output"


def _without_unusable_reasoning(
    messages: Sequence[Message], seen: set[str], repairs: Repairs
) -> list[Message]:
    """Drop the reasoning that the API refuses. `seen` has the ids of the earlier items."""
    repeated = {message for message in messages if _repeats_an_id(message, seen)}
    kept: list[Message] = []
    for message in reversed(messages):
        if message.native is None or not message.of_kind("reasoning"):
            if message in repeated:
                _drop_id(message, repairs)
            kept.append(message)
            continue
        following = kept[-1] if kept else None
        if message.native.get("provider_data") or message.native.get("id") == _PLACEHOLDER_ID:
            detail = "reasoning that cannot be sent back was left out"
            repairs.add(message.seq, Fix.FOREIGN_REASONING, detail)
        elif message in repeated or not _is_next_item(message, following) or following in repeated:
            detail = "reasoning was left out, since the item that followed it is not there"
            repairs.add(message.seq, Fix.DANGLING_REASONING, detail)
            # By an item's id, the API knows that it had reasoning, and would ask for that.
            for later in takewhile(lambda later: not later.of_kind("reasoning"), reversed(kept)):
                _drop_id(later, repairs)
        else:
            kept.append(message)
    return kept[::-1]


def _is_next_item(message: Message, following: Message | None) -> bool:
    return bool(following and following.native and following.place == message.place + 1)


def _repeats_an_id(message: Message, seen: set[str]) -> bool:
    item_id = message.native and message.native.get("id")
    if not isinstance(item_id, str) or item_id == _PLACEHOLDER_ID:
        return False
    repeats = item_id in seen
    seen.add(item_id)
    return repeats


def _drop_id(message: Message, repairs: Repairs) -> None:
    item = message.native
    if item and _kind(item) in (*_ANSWERED_BY_TEXT, "message") and item.pop("id", None):
        repairs.reshaped(message.seq)
        if _kind(item) == "message" and message.role == "assistant":  # Its blocks need an id.
            item["content"] = "\n\n".join(piece.part.text for piece in message.pieces)
            item.pop("status", None)


def _items(message: Message) -> Iterator[Json]:
    if message.role == "tool":
        yield from map(_output, message.pieces)
    elif message.native is not None and not message.of_kind("tool_call"):
        yield _tidy(message.native)
    elif message.role == "assistant":
        for piece in message.pieces:
            is_call = piece.kind == "tool_call"
            yield _call(piece) if is_call else {"role": "assistant", "content": piece.part.text}
    else:
        yield {"role": message.role, "content": _content([piece.part for piece in message.pieces])}


def _tidy(native: Json) -> Json:
    """The item as OpenAI's SDKs send it, which is less than a dump of their objects holds."""
    item = _without_nulls({key: value for key, value in native.items() if key not in _NOT_SENT})
    if item.get("id") == _PLACEHOLDER_ID:
        del item["id"]
    if "async_" in item:
        item["async"] = item.pop("async_")
    if _kind(item) == "message":
        item["role"] = item["role"].lower()
        for block in item["content"] if isinstance(item["content"], list) else ():
            block.pop("parsed", None)
    return item


def _without_nulls(holder: Json) -> Json:
    def tidied(value: Any) -> Any:
        if isinstance(value, list):
            return [tidied(item) for item in value]
        return _without_nulls(value) if isinstance(value, dict) else value

    return {
        key: value if key in _CALLERS_JSON else tidied(value)
        for key, value in holder.items()
        if value is not None or key in _REQUIRED_NULLS
    }


def _call(piece: Piece) -> Json:
    call = piece.call
    item = _tidy(piece.own) if piece.own else {"type": "function_call"}
    item["call_id"] = call.id
    if key := _ANSWERED_BY_TEXT.get(item["type"]):
        item |= {"name": call.name, key: call.arguments if piece.own else call.arguments or "{}"}
    return item


def _output(piece: Piece) -> Json:
    if piece.own:
        return _tidy(piece.own) | {openai_responses.call_id_key(piece.own): piece.call.id}
    assert piece.partner
    result = piece.part.tool_result
    words = [v1.Part(text=result.text)] if result.text or not result.media else []
    output = _content([*words, *attachments.parts_of(result)])
    return {"type": _output_kind(piece.partner), "call_id": piece.call.id, "output": output}


def _content(parts: Sequence[v1.Part]) -> str | list[Json]:
    if len(parts) == 1 and parts[0].HasField("text"):
        return parts[0].text
    return [_block(part) for part in parts]


def _block(part: v1.Part) -> Json:
    if part.HasField("text"):
        return {"type": "input_text", "text": part.text}
    if part.HasField("image"):
        return {
            "type": "input_image",
            "image_url": attachments.url_of(part.image),
            "detail": "auto",
        }
    if part.file.url:
        return {"type": "input_file", "file_url": part.file.url}
    name = part.file.name or attachments.UNNAMED_PDF
    return {"type": "input_file", "filename": name, "file_data": attachments.url_of(part.file)}


DIALECT = Dialect(
    adopt=_adopt,
    takes_media=lambda media, role: role != "assistant" and attachments.is_common(media),
    keeps_id=lambda call_id, repeats: bool(call_id) and not repeats,
    write=_write,
    takes_bare_reasoning=False,
)
