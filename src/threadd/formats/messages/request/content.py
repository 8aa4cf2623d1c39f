"""Reduces each turn to the content that the asked format can carry."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.formats.messages import parser, parts, speakers
from threadd.formats.messages.anthropic import REDACTED_THINKING
from threadd.formats.messages.fields import Json
from threadd.formats.messages.media import media_in
from threadd.formats.messages.request import attachments, directives, tool_pairs
from threadd.formats.messages.request.model import Dialect, Fix, Message, Piece, Repairs

ROLES = ("system", "user", "assistant", "tool")

# A block of one of these kinds is read as data if only its provider can reach the file, as by id.
_ATTACHMENTS = ("image", "document", "container_upload", "file", "input_file", "input_image")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


@dataclass(frozen=True)
class ContentFilter:
    """Keeps the content that one format accepts, and reports the rest as repairs."""

    format: str
    dialect: Dialect
    load_artifact: attachments.LoadArtifact
    repairs: Repairs
    # The kinds of the parts that it has met.
    kinds: set[str | None] = field(default_factory=set)

    def messages(self, turn: v1.Turn, place: int) -> Iterator[Message]:
        whole = self._own(turn) or foreign(turn)
        if whole.role not in ROLES or not (whole.pieces or whole.native):
            self.repairs.add(turn.seq, Fix.EMPTY_TURN, "a turn with no content was left out")
            return
        if whole.native is None and turn.native.format == self.format:
            self.repairs.reshaped(turn.seq)
        whole.expires = whole.role == "system" and directives.expires(turn)
        for message in chain.from_iterable(map(tool_pairs.split, _by_speaker(whole))):
            was_empty, message.place = not message.pieces, place
            message.pieces = [piece for piece in message.pieces if self._keeps(piece, message.role)]
            if message.pieces or was_empty:
                yield message

    def _own(self, turn: v1.Turn) -> Message | None:
        if turn.native.format != self.format:
            return None
        try:
            native = parse_json(turn.native.data.decode(), turn.seq, self.repairs)
            read = parser.to_turn(self.format, native)
        except (InvalidInput, UnicodeDecodeError):
            return None
        for media in media_in(read):
            if self._is_refused(media):
                return None
        read.seq = turn.seq
        pieces = self.dialect.adopt(native, read)
        return None if pieces is None else Message(turn.seq, read.role, pieces, native)

    def _is_refused(self, media: v1.Media) -> bool:
        """Whether it is an inline image of a kind that the provider does not read."""
        if not (attachments.is_image(media) and media.HasField("inline")):
            return False
        return not self.dialect.takes_media(v1.Media(media_type=attachments.type_of(media)), "user")

    def _keeps(self, piece: Piece, role: str) -> bool:
        """Whether the piece is sent. As a side effect, its media are prepared for sending."""
        kind, part = piece.kind, piece.part
        self.kinds.add(kind)
        if kind is None:
            return False
        if kind in ("tool_call", "reasoning") and role != "assistant":
            return self._drop(piece, Fix.UNSUPPORTED_PART, f"a {kind} part in a {role} turn")
        if piece.own is not None:
            return True
        if kind == "text" and not part.text.strip():
            return self._drop(piece, Fix.EMPTY_TEXT, "an empty text")
        if kind == "reasoning" and not self._is_signed_here(part.reasoning):
            return self._drop(piece, Fix.FOREIGN_REASONING, "reasoning that cannot be sent back")
        if kind == "data" and part.data.kind == REDACTED_THINKING:
            return self._keeps_redacted(piece, role)
        if kind == "data" and part.data.kind in _ATTACHMENTS:
            return self._note(piece)
        if kind == "data":
            return self._drop(piece, Fix.UNSUPPORTED_PART, f"a {quoted(part.data.kind)} part")
        if kind in ("image", "file"):
            piece.part = self._media(piece.seq, part, role)
        elif kind == "tool_result":
            piece.part = self.result(piece)
        return True

    def _is_signed_here(self, reasoning: v1.Reasoning) -> bool:
        is_ours = reasoning.signature_format == self.format
        return self.dialect.rebuilds_reasoning and is_ours and bool(reasoning.signature)

    def _keeps_redacted(self, piece: Piece, role: str) -> bool:
        if self.format == "anthropic" and role == "assistant":
            block = _object(piece.part.data.value, piece.seq, self.repairs) or {}
            if isinstance(block.get("data"), str):
                piece.own = {"type": REDACTED_THINKING, "data": block["data"]}
                return True
        return self._drop(piece, Fix.FOREIGN_REASONING, "reasoning that cannot be sent back")

    def _note(self, piece: Piece) -> bool:
        what = "an image" if "image" in piece.part.data.kind else "a file"
        self.repairs.add(piece.seq, Fix.UNSUPPORTED_MEDIA, f"the format cannot carry {what} here")
        piece.part = attachments.absent(v1.Media(name=what))
        return True

    def _media(self, seq: int, part: v1.Part, role: str) -> v1.Part:
        def takes(media: v1.Media) -> bool:
            return role != "system" and self.dialect.takes_media(media, role)

        return attachments.prepare(seq, part, takes, self.load_artifact, self.repairs)

    def result(self, piece: Piece) -> v1.Part:
        """A tool result with its media prepared for sending."""
        seq, result = piece.seq, piece.part.tool_result
        content = [self._media(seq, part, "tool") for part in attachments.parts_of(result)]
        if text := result.text or result.structured:
            content.insert(0, v1.Part(text=text))
        ready = parts.tool_result(result.call_id, result.name, content, result.is_error)
        ready.tool_result.structured = result.structured
        ready.tool_result.is_running = result.is_running
        return ready

    def _drop(self, piece: Piece, kind: Fix, what: str) -> bool:
        self.repairs.add(piece.seq, kind, f"{what} was left out")
        return False


def foreign(turn: v1.Turn) -> Message:
    """Build a message from a turn's parts, deriving them if the turn was read without them."""
    seq, role = turn.seq, turn.role
    if not turn.parts and parser.is_readable(turn):
        try:
            turn = parser.parse(turn.native.format, turn.native.data)
        except InvalidInput:
            return Message(seq, role, [])
    return Message(seq, role or turn.role, [Piece(seq, part) for part in turn.parts])


def _by_speaker(whole: Message) -> list[Message]:
    if whole.native is not None or not whole.of_kind("data"):
        return [whole]
    said = speakers.attributed(whole.role, (piece.part for piece in whole.pieces))
    return [
        replace(whole, role=role, pieces=[Piece(whole.seq, part) for _, part in run])
        for role, run in groupby(said, itemgetter(0))
    ]


def parse_json(text: str, seq: int, repairs: Repairs) -> Any:
    """Parsed JSON without lone surrogates, which providers refuse."""
    value = jsontext.loads(text, "the JSON")
    if _SURROGATE_ESCAPE.search(text) and (mended := _well_formed(value)) != value:
        repairs.add(seq, Fix.BROKEN_TEXT, "half of a surrogate pair became U+FFFD")
        return mended
    return value


def _well_formed(value: Any) -> Any:
    if isinstance(value, dict):
        return {jsontext.well_formed(key): _well_formed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_well_formed(item) for item in value]
    return jsontext.well_formed(value) if isinstance(value, str) else value


def _object(text: str, seq: int, repairs: Repairs) -> Json | None:
    try:
        value = parse_json(text, seq, repairs)
    except InvalidInput:
        return None
    return value if isinstance(value, dict) else None


def arguments_object(call: Piece, repairs: Repairs) -> Json:
    """A call's arguments, for a format that takes only an object."""
    text = call.call.arguments
    if (found := _object(text.strip() or "{}", call.seq, repairs)) is not None:
        return found
    detail = 'arguments that are no JSON object were sent as text under "arguments"'
    repairs.add(call.seq, Fix.INVALID_ARGUMENTS, detail)
    return {"arguments": text}


def structured_object(result: Piece, repairs: Repairs) -> Json | None:
    """The structured result, unless the result has other text that the model should read."""
    answer = result.part.tool_result
    is_whole = answer.structured and answer.text == answer.structured
    return _object(answer.structured, result.seq, repairs) if is_whole else None
