"""Requests for Anthropic's Messages: `system` and `messages`."""

from collections.abc import Iterable, Iterator, Sequence

from threadd import v1
from threadd.formats.messages import fields, media
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request import (
    attachments,
    cache_marks,
    citations,
    content,
    dialogue,
    directives,
    thinking,
    tool_pairs,
)
from threadd.formats.messages.request.model import (
    Dialect,
    Fix,
    Message,
    Options,
    Piece,
    Repairs,
    Step,
    pieces_of,
)

# The SDK's replies can have null for these keys, but the API refuses null in a request.
_NEVER_NULL = ("caller", "content", "is_error")
_DIRECTIVE_KEYS = ("clear_at", "output_config")
# This many characters of base64 are enough to show an image's type.
_SIGNATURE_CHARACTERS = 16


def _blocks_of(holder: Json) -> list[Json]:
    return [block for block, _ in fields.blocks(holder, "content")]


def _adopt(native: Json, turn: v1.Turn) -> list[Piece] | None:
    pieces = [
        Piece(turn.seq, part, block if _is_valid(block, turn.role) else None)
        for part, block in zip(turn.parts, _blocks_of(native), strict=True)
    ]
    return pieces if pieces or directives.is_directive(native) else None


def _is_valid(block: Json, role: str) -> bool:
    match block["type"]:
        case "text":
            return bool(block["text"].strip())
        case kind if role == "system":
            return kind in directives.TOOL_CHANGES
        case "thinking":
            return bool(block.get("signature"))
        case "tool_use":
            return isinstance(block.get("input"), dict)
        case "tool_result":
            inner = _blocks_of(block)
            is_mute_error = (block.get("is_error") or block.get("status") == "failed") and not inner
            return not is_mute_error and all(_is_valid(item, role) for item in inner)
        case "image" if block["source"].get("type") == "base64":
            return role != "assistant" and _is_typed_rightly(block["source"])
    return True


def _is_typed_rightly(source: Json) -> bool:
    stated = source.get("media_type")
    if stated not in attachments.IMAGE_TYPES:
        return False
    start = media.from_base64(source["data"][:_SIGNATURE_CHARACTERS], stated)
    return start is None or attachments.type_of(start) == stated


def _write(steps: list[Step], options: Options, repairs: Repairs) -> Json:
    steps = list(thinking.without_stale(steps, repairs))
    steps = list(thinking.without_dangling(steps, repairs))
    steps = list(directives.without_expired(steps, repairs, in_place=True))
    system, groups = dialogue.arrange(steps, repairs, lambda m: directives.is_directive(m.native))
    if groups and groups[-1][-1].role == "assistant":
        _trim_prefill(groups[-1][-1].pieces[-1], repairs)
    prompt = _system(system, repairs)
    written = [(group, _message(group, repairs)) for group in groups]
    citations.drop_stale(_numbered_blocks(written), repairs)
    written = list(thinking.without_misplaced(prompt, written, options.windows, repairs))
    request: Json = {"system": prompt} if system else {}
    request["messages"] = [message for _, message in written]
    if options.cache:
        kept = [at for at, (group, _) in enumerate(written) if group[-1].seq == options.summary]
        cache_marks.place(request, options.cache, max(kept, default=None))
    else:
        cache_marks.limit(_numbered_blocks([(system, {"content": prompt}), *written]), repairs)
    return request


def _numbered_blocks(written: Iterable[thinking.Written]) -> Iterator[tuple[int, Json]]:
    for group, message in written:
        if isinstance(blocks := message.get("content"), list):
            yield from zip((piece.seq for piece in pieces_of(group)), blocks, strict=True)


def _trim_prefill(piece: Piece, repairs: Repairs) -> None:
    if (text := piece.part.text.rstrip()) != piece.part.text:
        piece.part = v1.Part(text=text)
        piece.own = piece.own and piece.own | {"text": text}
        repairs.add(piece.seq, Fix.TRAILING_SPACE, "white space that ended the request was cut")


def _system(messages: Sequence[Message], repairs: Repairs) -> str | list[Json]:
    if any(message.native and isinstance(message.native["content"], list) for message in messages):
        return [_block(piece, repairs) for piece in pieces_of(messages)]
    return "\n\n".join(piece.part.text for piece in pieces_of(messages))


def _message(group: Sequence[Message], repairs: Repairs) -> Json:
    blocks = [_block(piece, repairs) for piece in pieces_of(group)]
    native = group[0].native
    role = group[0].role
    written: Json = {"role": "user" if role == "tool" else role}
    if blocks:
        written["content"] = (
            native["content"] if native and _blocks_of(native) == blocks else blocks
        )
    if native and role == "system":
        written |= {key: native[key] for key in _DIRECTIVE_KEYS if key in native}
    return repairs.checked(group, written)


def _block(piece: Piece, repairs: Repairs) -> Json:
    own = piece.own and _tidy(piece.own)
    if piece.kind == "tool_call":
        block = own or {"type": "tool_use", "input": content.arguments_object(piece, repairs)}
        return block | {"id": piece.call.id, "name": piece.call.name}
    if piece.kind == "tool_result":
        return (own or _result(piece.part.tool_result)) | {"tool_use_id": piece.call.id}
    return own or _content(piece.part)


def _tidy(own: Json) -> Json:
    """The block without what a dump of the SDK's reply has, and a request may not."""
    block = {
        "from" if key == "from_" else key: value
        for key, value in own.items()
        if key != "parsed_output" and (value is not None or key not in _NEVER_NULL)
    }
    if isinstance(cited := block.get("citations"), list):
        block["citations"] = [
            {key: value for key, value in citation.items() if key != "file_id"}
            for citation in cited
            if isinstance(citation, dict)
        ]
    if block.get("status") and block["type"] == "tool_result" and block.pop("is_error", False):
        block["status"] = "failed"
    return block


def _result(result: v1.ToolResult) -> Json:
    text = result.text if result.text.strip() else "The tool failed." if result.is_error else ""
    block: Json = {"type": "tool_result", "content": text}
    if result.media:
        words = [v1.Part(text=text)] if text else []
        block["content"] = [_content(part) for part in (*words, *attachments.parts_of(result))]
    if result.is_running:
        return block | {"status": "running"}
    return block | {"is_error": True} if result.is_error else block


def _content(part: v1.Part) -> Json:
    match part.WhichOneof("kind"):
        case "reasoning":
            thought = part.reasoning
            return {"type": "thinking", "thinking": thought.text, "signature": thought.signature}
        case "image":
            return {"type": "image", "source": _source(part.image)}
        case "file":
            block = {"type": "document", "source": _source(part.file)}
            return block | {"title": part.file.name} if part.file.name else block
    return {"type": "text", "text": part.text}


def _source(file: v1.Media) -> Json:
    if file.url:
        return {"type": "url", "url": file.url}
    return {"type": "base64", "media_type": file.media_type, "data": attachments.base64_of(file)}


DIALECT = Dialect(
    adopt=_adopt,
    takes_media=lambda file, role: role != "assistant" and attachments.is_common(file),
    keeps_id=lambda call_id, repeats: tool_pairs.is_plain(call_id) and not repeats,
    write=_write,
    rebuilds_reasoning=True,
    takes_later_results=True,
    takes_bare_reasoning=False,
    takes_directives=True,
)
