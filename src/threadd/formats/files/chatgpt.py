"""ChatGPT's data export: each conversation is a tree of nodes, in which an edit is a branch."""

from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.formats.files import values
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


def recognizes(record: Any) -> bool:
    own_keys = {"conversation_id", "current_node", "title", "create_time"}
    return isinstance(record, dict) and "mapping" in record and not own_keys.isdisjoint(record)


def read(record: Any, origin: Origin) -> Conversation:
    record = fields.as_object(record)
    mapping = fields.child(record, "mapping")
    paths = _Tree(mapping, origin).paths(values.label(record, "current_node"))
    bare = {key: node for key, node in mapping.items() if not node.get("message")}
    models = [turn.model for turn in paths[0] if turn.model]
    return Conversation(
        NAME,
        paths[0],
        branches=paths[1:],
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


class _Tree:
    def __init__(self, mapping: Json, origin: Origin) -> None:
        children: dict[str | None, list[str]] = {}
        self._parents: dict[str, str | None] = {}
        for key, node in mapping.items():
            parent = values.label(fields.as_object(node, f"node {quoted(key)}"), "parent")
            self._parents[key] = parent if parent in mapping else None
            children.setdefault(self._parents[key], []).append(key)
        self._leaves = [key for key in mapping if key not in children]
        self._turns: dict[str, v1.Turn | None] = {}
        unread: list[tuple[str, v1.Turn | None]] = [(key, None) for key in children.get(None, [])]
        while unread:
            key, before = unread.pop()
            try:
                turn = self._turns[key] = _read_node(key, mapping[key], before, origin)
            except InvalidInput as error:
                raise InvalidInput(f"in node {quoted(key)}, {error}") from None
            unread += [(child, turn or before) for child in children.get(key, [])]
        if len(self._turns) < len(mapping):
            raise InvalidInput("the parents in mapping form a circle")

    def paths(self, current: str) -> list[list[v1.Turn]]:
        """All paths from the root. The first leads to the current node, or else the newest leaf."""
        paths = [self._path(leaf) for leaf in self._leaves if leaf != current]
        paths.sort(
            key=lambda path: (max((t.created_at.seconds for t in path), default=0), len(path))
        )
        main = self._path(current) if current in self._turns or not paths else paths.pop()
        shown = {turn.id for turn in main}
        return [main, *(path for path in paths if path and path[-1].id not in shown)]

    def _path(self, key: str | None) -> list[v1.Turn]:
        path = []
        while key in self._turns:
            if turn := self._turns[key]:
                path.append(turn)
            key = self._parents[key]
        return path[::-1]


def _read_node(key: str, node: Json, before: v1.Turn | None, origin: Origin) -> v1.Turn | None:
    if not (message := fields.optional_child(node, "message")):
        return None
    author = fields.optional_child(message, "author", "message.")
    content = fields.optional_child(message, "content", "message.")
    metadata = fields.optional_child(message, "metadata", "message.")
    role, recipient = values.kind(author, "role"), values.label(message, "recipient")
    found = _read_content(content, origin)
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
    # Only the key and text go into the turn's id, because other details vary between exports.
    words = [part.text for part in found if part.text]
    return values.follow(values.keep(turn, NAME, node), before, [key, words])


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
