"""Requests for OpenAI's Responses: `input`."""

from collections.abc import Iterator, Sequence

from threadd import v1
from threadd.formats.messages import openai_responses
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request import attachments
from threadd.formats.messages.request.model import Dialect, Fix, Message, Piece, Repairs, Step

# Calls that any text can answer. The others need an output of their own kind.
_ANSWERED_BY_TEXT = {"function_call": "arguments", "custom_tool_call": "input"}
# The SDK's replies can have null for these keys, but the API refuses null in a request.
_NEVER_NULL = ("id", "status", "content", "namespace", "type")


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


def _write(steps: list[Step], repairs: Repairs) -> Json:
    items: list[Json] = []
    for step in steps:
        _rebuild_unmatched(step, repairs)
        for message in (*_without_dangling_reasoning(step.messages, repairs), *step.results):
            items += (repairs.checked([message], item) for item in _items(message))
    return {"input": items}


def _rebuild_unmatched(step: Step, repairs: Repairs) -> None:
    """Drop the native JSON of a call and output of different kinds, so that they are rebuilt."""
    for message in step.messages:
        for call in message.of_kind("tool_call"):
            assert call.partner
            result = call.partner
            if result.own is None or _kind(result.own) != _output_kind(call):
                result.own = None
                if call.own and _kind(call.own) not in _ANSWERED_BY_TEXT:
                    call.own = message.native = None
                    repairs.reshaped(call.seq)


def _output_kind(call: Piece) -> str:
    return f"{_kind(call.own) if call.own else 'function_call'}_output"


def _without_dangling_reasoning(messages: Sequence[Message], repairs: Repairs) -> list[Message]:
    """Drop reasoning whose following item is missing, because the API refuses it."""
    kept: list[Message] = []
    is_followed = False
    for message in reversed(messages):
        if not message.of_kind("reasoning"):
            is_followed = message.native is not None
        elif not is_followed:
            detail = "reasoning was left out, since the item that followed it is not there"
            repairs.add(message.seq, Fix.DANGLING_REASONING, detail)
            continue
        kept.append(message)
    return kept[::-1]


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
    item = {
        key: value
        for key, value in native.items()
        if key not in ("model", "usage") and (value is not None or key not in _NEVER_NULL)
    }
    return item | {"role": item["role"].lower()} if _kind(item) == "message" else item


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
)
