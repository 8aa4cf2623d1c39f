"""Redacts a text in a turn, or its whole content. Ids, usage and the pairing of calls stay."""

import base64
import re
from collections.abc import Iterator, MutableMapping
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput
from threadd.formats import messages
from threadd.formats.messages import gemini
from threadd.formats.messages.fields import Json
from threadd.formats.messages.media import media_in
from threadd.formats.redaction import frameworks, records
from threadd.formats.redaction.redactor import MARKER, Redactor, is_json

# In the copies of a whole turn, a shorter string counts only as an entire value.
_DISTINCT_CHARACTERS = 24
_ID_KEY = re.compile(r"(?i)(^|_)(id|uuid)$|(?-i:[a-z](Id|Uuid|UUID|ID))$")
_LABEL_KEYS = frozenset(("type", "role", "name", "model", "status", "timestamp", "cwd", "author"))
_LABEL = re.compile(r"[\w.:/+-]{0,64}")
_ARGUMENT_KEYS = frozenset(("input", "arguments", "args", "response"))
_SIGNATURE_KEYS = frozenset(("encrypted_content", "thought_signature", "thoughtSignature"))
# The blocks that hold a file, by their type, and the type of the text that takes their place.
_MEDIA_BLOCKS = {
    **dict.fromkeys(("image", "document", "image_url", "file", "input_audio"), "text"),
    **dict.fromkeys(("input_image", "input_file"), "input_text"),
}
_GEMINI_MEDIA_KEYS = ("inline_data", "inlineData", "file_data", "fileData")


def redact(turn: v1.Turn, redactor: Redactor) -> list[str]:
    """Replace the texts in place. Return what holds one and cannot be rewritten."""
    kept = _names(turn)
    signatures = [_redact_part(part, redactor) for part in turn.parts]
    for media in media_in(turn):
        media.name = redactor.text(media.name)
        if media.HasField("url"):
            media.url = redactor.text(media.url)
    turn.author = redactor.text(turn.author)
    redact_map(turn.metadata, redactor, are_json=False)
    redact_map(turn.state_delta, redactor, are_json=True)
    left = ["an id or a tool's name"] if any(redactor.text(name) != name for name in kept) else []
    if any(redactor.is_in(media.inline) for media in media_in(turn)):
        left.append("an inline file")
    if turn.native.data:
        if (message := _framework_message(turn.native)) is not None:
            kept |= frameworks.labels(message)
        rewritten = records.rewrite(turn.native.data, redactor, kept)
        turn.native.data = rewritten.data
        if dropped := set(filter(None, signatures)):
            _drop_signatures(turn.native, dropped)
        if rewritten.is_incomplete and not left:
            left.append("its native bytes")
    return left


def redact_map(pairs: MutableMapping[str, str], redactor: Redactor, *, are_json: bool) -> None:
    for key, value in list(pairs.items()):
        del pairs[key]
        pairs[redactor.text(key)] = redactor.json(value) if are_json else redactor.text(value)


def blank(turn: v1.Turn) -> None:
    """Replace all of the turn's content, in place."""
    content = "\n".join(_content(turn)) if turn.parts else None
    parts = [_blank_part(part) for part in turn.parts if not _is_only_a_signature(part)]
    copies = copies_of(turn)
    redact_map(turn.metadata, copies, are_json=False)
    redact_map(turn.state_delta, copies, are_json=True)
    del turn.parts[:]
    if (message := _framework_message(turn.native)) is not None:
        message = frameworks.blank(turn.native.format, message)
        turn.native.data = jsontext.encoded(message)
        turn.parts.extend(messages.to_turn(turn.native.format, message).parts if parts else ())
        return
    turn.parts.extend(parts)
    if turn.native.data:
        text = turn.native.data.decode(errors="replace")
        message = jsontext.loads(text, "", len(text)) if is_json(text) else None
        turn.native.data = (
            MARKER.encode() if message is None else jsontext.encoded(_blank(message, "", content))
        )


def copies_of(turn: v1.Turn) -> Redactor:
    """A redactor for the turn's content, where it was copied to a title, state or a record."""
    content = set(_content(turn))
    # A value that was stored beside the turn, and is in its content, was taken from it.
    deltas = (_leaves(jsontext.loads(text, "", len(text))) for text in turn.state_delta.values())
    beside = {*turn.metadata.values(), *(leaf for leaves in deltas for leaf in leaves)}
    taken = {value for value in beside if any(value in text for text in content)}
    strings = set(filter(_is_telling, content | taken)) - {MARKER}
    distinct = {text for text in strings if len(text) >= _DISTINCT_CHARACTERS}
    return Redactor(distinct, whole=strings - distinct)


def _is_telling(text: str) -> bool:
    """A word such as "yes" would match what has nothing to do with the turn. A code might not."""
    return len(text) >= (3 if any(map(str.isdigit, text[:3])) else 4)


def _names(turn: v1.Turn) -> set[str]:
    calls = ((p.tool_call.id, p.tool_call.name, p.tool_result.call_id) for p in turn.parts)
    return {turn.id, *(name for names in calls for name in names)} - {""}


def _redact_part(part: v1.Part, redactor: Redactor) -> str:
    """Return the signature that was dropped, if any: it holds the old thinking, encrypted."""
    signature = ""
    match part.WhichOneof("kind"):
        case "text":
            part.text = redactor.text(part.text)
        case "reasoning" if (text := redactor.text(part.reasoning.text)) != part.reasoning.text:
            signature = part.reasoning.signature
            part.reasoning.CopyFrom(v1.Reasoning(text=text))
        case "tool_call":
            part.tool_call.arguments = redactor.text(part.tool_call.arguments)
        case "tool_result":
            result = part.tool_result
            result.text = redactor.text(result.text)
            result.structured = redactor.json(result.structured)
        case "data":
            part.data.value = redactor.json(part.data.value, kept=())
    return signature


def _drop_signatures(native: v1.Native, signatures: set[str]) -> None:
    if (message := _framework_message(native)) is not None:
        frameworks.drop_signatures(message, signatures)
        native.data = jsontext.encoded(message)
    for signature in signatures:
        literal = re.escape(jsontext.encoded(signature))
        data = re.sub(rb'("signature"\s*:\s*)' + literal, rb'\1""', native.data)
        native.data = re.sub(literal, b"null", data)


def _framework_message(native: v1.Native) -> Json | None:
    if native.format not in messages.FRAMEWORKS:
        return None
    try:
        message: Json = jsontext.loads(native.data, "", len(native.data))
        messages.to_turn(native.format, message)
    except InvalidInput:
        return None
    return message


def _content(turn: v1.Turn) -> Iterator[str]:
    for part in turn.parts:
        yield from (part.text, part.reasoning.text, part.tool_result.text)
        for text in (part.tool_call.arguments, part.tool_result.structured):
            yield from _leaves(jsontext.loads(text, "", len(text))) if is_json(text) else [text]
    for media in media_in(turn):
        yield from (media.url, media.name, base64.b64encode(media.inline).decode())


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _is_only_a_signature(part: v1.Part) -> bool:
    """Gemini signs any part, and that signature is kept as empty reasoning before it."""
    return part.reasoning.signature_format == gemini.NAME and not part.reasoning.text


def _blank_part(part: v1.Part) -> v1.Part:
    match part.WhichOneof("kind"):
        case "reasoning":
            return v1.Part(reasoning=v1.Reasoning(text=MARKER))
        case "tool_call":
            call = part.tool_call
            return v1.Part(tool_call=v1.ToolCall(id=call.id, name=call.name, arguments="{}"))
        case "tool_result":
            result = v1.ToolResult()
            result.CopyFrom(part.tool_result)
            result.text, result.structured = MARKER, ""
            del result.media[:]
            return v1.Part(tool_result=result)
        case "data" if part.data.value:
            value = jsontext.loads(part.data.value, "", len(part.data.value))
            data = v1.Data(kind=part.data.kind, value=jsontext.dumps(_blank(value, "", None)))
            return v1.Part(data=data)
    return v1.Part(text=MARKER)


def _blank(value: Any, key: str, content: str | None) -> Any:
    """A value of a native message, which keeps its shape, its ids and its labels.

    A short word is taken for a label unless it is in `content`. If that is None, none is.
    """
    if key in _SIGNATURE_KEYS:
        return None
    if key in _ARGUMENT_KEYS and isinstance(value, dict | str):
        return "{}" if isinstance(value, str) else {}
    if isinstance(value, list):
        return [_blank(item, key, content) for item in value]
    if isinstance(value, dict):
        if isinstance(kind := value.get("type"), str) and kind in _MEDIA_BLOCKS:
            return {"type": _MEDIA_BLOCKS[kind], "text": MARKER}
        if any(isinstance(value.get(name), dict) for name in _GEMINI_MEDIA_KEYS):
            return {"text": MARKER}
        return {name: _blank(item, name, content) for name, item in value.items()}
    if not isinstance(value, str) or not value or key in _LABEL_KEYS or _ID_KEY.search(key):
        return value
    if key == "signature":
        return ""
    is_label = content is not None and _LABEL.fullmatch(value) and value not in content
    return value if is_label else MARKER
