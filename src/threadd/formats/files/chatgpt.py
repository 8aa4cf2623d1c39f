"""ChatGPT's data export: each conversation is a tree of nodes, in which an edit is a branch."""

import re
from contextlib import suppress
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.formats.files import trees, values
from threadd.formats.files.model import Conversation, DocumentFormat, Origin
from threadd.formats.messages import fields, parts
from threadd.formats.messages.fields import Json

NAME = "chatgpt"
# This turn metadata holds a node's key in `mapping`, if that differs from the node's id.
NODE_KEY = "chatgpt_node"

_ROLES = ("system", "user", "assistant", "tool")
_CONTEXT = ("user_editable_context", "model_editable_context")
# Where the kinds of content without `parts` keep their text.
_TEXT_KEYS = ("text", "result", "content", "summary")
# A citation or a widget, with the space before it. A reply that was stopped may end inside one.
_SPAN = re.compile(r"( ?)(\ue200[^\ue200\ue201]*\ue201|\ue200\S*$)")
# These mark the words that a citation supports.
_MARKS = re.compile(r"[\ue203-\ue206]")


def recognizes(record: Any) -> bool:
    own_keys = {"conversation_id", "current_node", "title", "create_time"}
    return isinstance(record, dict) and "mapping" in record and not own_keys.isdisjoint(record)


def read(record: Any, origin: Origin) -> Conversation:
    record = fields.as_object(record)
    mapping = fields.child(record, "mapping")
    paths = _paths(mapping, values.label(record, "current_node"), origin)
    bare = {key: node for key, node in mapping.items() if not node.get("message")}
    models = [turn.model for turn in paths[0] if turn.model]
    return Conversation(
        NAME,
        paths[0],
        branches=paths[1:],
        is_tree=True,
        unread={"roles" for node in mapping.values() if _role(node) not in ("", *_ROLES)},
        id=values.label(record, "conversation_id", "id"),
        fields=values.thread_fields(
            title=values.label(record, "title"),
            provider="openai",
            model=models[-1] if models else values.label(record, "default_model_slug"),
            archived=record.get("is_archived") is True,
            tags=[NAME],
        ),
        rest=values.emptied(record, mapping=bare),
        created=values.time(record, "create_time"),
        updated=values.time(record, "update_time"),
    )


def _role(node: Json) -> str:
    return values.kind((node.get("message") or {}).get("author"), "role")


def _paths(mapping: Json, current: str, origin: Origin) -> list[list[v1.Turn]]:
    def read_node(key: str, before: v1.Turn | None) -> list[v1.Turn]:
        try:
            turn = _read_node(key, mapping[key], before, origin)
        except InvalidInput as error:
            raise InvalidInput(f"in node {quoted(key)}, {error}") from None
        return [turn] if turn else []

    parents = {
        key: values.label(fields.as_object(node, f"node {quoted(key)}"), "parent")
        for key, node in mapping.items()
    }
    return trees.paths(parents, current, read_node)


def _read_node(key: str, node: Json, before: v1.Turn | None, origin: Origin) -> v1.Turn | None:
    if not (message := fields.optional_child(node, "message")):
        return None
    author = fields.optional_child(message, "author", "message.")
    content = fields.optional_child(message, "content", "message.")
    metadata = fields.optional_child(message, "metadata", "message.")
    role, recipient = _role(node), values.label(message, "recipient")
    found = _read_content(content, origin)
    # Only the key and text go into the turn's id, because other details vary between exports.
    words = [part.text for part in found if part.text]
    for part in found if role != "user" else ():
        if not part.text.isascii():
            part.text = _without_citations(part.text, metadata.get("content_references"))
    is_hidden = metadata.get("is_visually_hidden_from_conversation") is True
    if is_hidden or role not in _ROLES or not found or content.get("content_type") in _CONTEXT:
        turn = v1.Turn(role="event", parts=found)
    elif role == "tool":
        calls = [part.tool_call.id for part in before.parts] if before else []
        result = parts.tool_result("".join(calls), values.label(author, "name"), found)
        turn = v1.Turn(role=role, parts=[result])
    elif role == "assistant" and recipient not in ("", "all") and all(p.text for p in found):
        arguments = "\n".join(part.text for part in found)
        call = parts.tool_call(jsontext.well_formed(key), recipient, arguments)
        turn = v1.Turn(role=role, parts=[call])
    else:
        turn = v1.Turn(role=role, parts=found)
    if turn.role == "assistant":
        turn.model, turn.provider = values.label(metadata, "model_slug"), "openai"
    values.stamp(turn, values.time(message, "create_time"))
    if node.get("id") != key:
        turn.metadata[NODE_KEY] = jsontext.well_formed(key)
    return values.follow(values.keep(turn, NAME, node), before, [key, words])


def _without_citations(text: str, references: Any) -> str:
    """Replace each span with what ChatGPT shows where it cannot draw one: a link, or a name."""
    listed = references if isinstance(references, list) else ()
    shown = {values.label(each, "matched_text"): values.label(each, "alt") for each in listed}

    def replace(span: re.Match[str]) -> str:
        plain = shown.get(span[2]) or _entity_name(span[2])
        return span[1] + plain if plain else ""

    return _MARKS.sub("", _SPAN.sub(replace, text))


def _entity_name(span: str) -> str:
    kind, _, details = span.strip("\ue200\ue201").partition("\ue202")
    with suppress(InvalidInput):
        match kind.endswith("entity") and jsontext.loads(details, "the entity"):
            case [_, str() as name, *_]:
                return jsontext.well_formed(name)
    return ""


def _read_content(content: Json, origin: Origin) -> list[v1.Part]:
    kind = values.kind(content, "content_type") or "text"
    if kind == "thoughts":
        thoughts = fields.children(content, "thoughts", "message.content.")
        text = "\n\n".join(values.label(thought, "content", "summary") for thought, _ in thoughts)
        return [parts.reasoning(text)]
    if kind == "reasoning_recap":
        return [parts.reasoning(values.label(content, "content"))]
    if (pieces := content.get("parts")) is not None:
        pieces = pieces if isinstance(pieces, list) else [pieces]
        return [_read_piece(piece, origin) for piece in pieces if piece not in ("", None)]
    if text := values.label(content, *_TEXT_KEYS):
        return [v1.Part(text=text)]
    return [] if kind == "text" else [parts.data(kind, content, "message.content.")]


def _read_piece(piece: Any, origin: Origin) -> v1.Part:
    if not isinstance(piece, dict):
        text = piece if isinstance(piece, str) else jsontext.dumps(piece)
        return v1.Part(text=jsontext.well_formed(text))
    if text := values.label(piece, "text"):
        return v1.Part(text=text)
    kind = values.kind(piece, "content_type") or "unknown"
    file_id = values.label(piece, "asset_pointer").rpartition("://")[2]
    if file_id and (file := origin.attachment(file_id)):
        media = v1.Media(name=file[0], inline=file[1])
        return v1.Part(image=media) if kind.startswith("image") else v1.Part(file=media)
    return parts.data(kind, piece, "message.content.parts.")


FORMAT = DocumentFormat(NAME, recognizes, read)
