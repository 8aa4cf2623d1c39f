"""Turns, as read and as written."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeAlias, TypeVar

from threadd import v1
from threadd.client import sdk_objects
from threadd.client.arguments import Position, build, json_values, span
from threadd.client.views import View, parse_json, parse_values
from threadd.common import jsontext
from threadd.common.errors import InvalidInput

T = TypeVar("T")
Message: TypeAlias = Mapping[str, Any] | bytes | sdk_objects.Model

DEFAULT_FORMAT = "openai-chat"

_WINDOW_KEY = "threadd.window"
_THINKING_BLOCK = re.compile(rb'"type"\s*:\s*"(redacted_)?thinking"')


class Turn(View[v1.Turn]):
    """One entry in a thread's history."""

    _shown = ("seq", "role", "text")

    seq: int
    id: str
    role: str
    parts: list[v1.Part]
    author: str
    model: str
    provider: str
    temperature: float | None
    processing_ms: int
    usage: v1.Usage
    metadata: dict[str, str]
    created_at: datetime
    replaces: v1.Range | None
    injected: bool
    redacted: bool

    @classmethod
    def new(
        cls,
        message: Message | None = None,
        *,
        format: str = DEFAULT_FORMAT,
        role: str | None = None,
        text: str | None = None,
        parts: Sequence[v1.Part] = (),
        id: str | None = None,
        author: str | None = None,
        model: str | None = None,
        provider: str | None = None,
        temperature: float | None = None,
        processing_ms: int | None = None,
        usage: v1.Usage | Mapping[str, float] | None = None,
        metadata: Mapping[str, str] | None = None,
        state_delta: Mapping[str, Any] | None = None,
        created_at: datetime | None = None,
        replaces: tuple[Position, Position] | None = None,
        injected: bool = False,
    ) -> "Turn":
        """A turn to append: a provider's `message`, or a `role` with `text` and `parts`."""
        if text is not None:
            parts = [v1.Part(text=jsontext.well_formed(text)), *parts]
        turn = build(
            v1.Turn,
            native=None if message is None else _only(_natives(message, format)),
            role=role,
            parts=parts,
            id=id,
            author=author,
            model=model,
            provider=provider,
            temperature=temperature,
            processing_ms=processing_ms,
            usage=usage,
            metadata=metadata,
            state_delta=json_values(state_delta),
            created_at=created_at,
            replaces=span(*replaces) if replaces else None,
            injected=injected,
        )
        return cls(turn)

    @property
    def text(self) -> str:
        """Its prose and its tools' answers, each part on a new line."""
        texts = (part.text or part.tool_result.text for part in self.proto.parts)
        return "\n".join(filter(None, texts))

    @property
    def native(self) -> bytes:
        """The provider's own bytes; empty if the turn was given as parts."""
        return self.proto.native.data

    @property
    def format(self) -> str:
        """The format of `native`."""
        return self.proto.native.format

    @property
    def message(self) -> Any:
        """`native`, parsed; None without it."""
        native = self.native
        return parse_json(native, f"turn {self.proto.seq}") if native else None

    @property
    def state_delta(self) -> dict[str, Any]:
        return parse_values(self.proto.state_delta)

    @property
    def annotations(self) -> dict[str, Any]:
        return parse_values(self.proto.annotations)


Appendable: TypeAlias = Message | Turn | v1.Turn


def turns_of(messages: Iterable[Appendable], format: str) -> list[v1.Turn]:
    """A turn for each message. An SDK's whole response may hold several."""
    turns = []
    for message in messages:
        if isinstance(message, Turn | v1.Turn):
            turns.append(message.proto if isinstance(message, Turn) else message)
        else:
            turns += [v1.Turn(native=native) for native in _natives(message, format)]
    return turns


def record_window(turns: Iterable[v1.Turn], window: str) -> bool:
    """Record a Context's window in each reply with Anthropic's thinking. Return whether any is."""
    replies = [turn for turn in turns if turn.native.format == "anthropic" and _thinks(turn)]
    for turn in replies:
        if _WINDOW_KEY not in turn.metadata:
            turn.metadata[_WINDOW_KEY] = window
    return bool(replies)


def _thinks(turn: v1.Turn) -> bool:
    return _THINKING_BLOCK.search(turn.native.data) is not None


def turn_of(message: Appendable, format: str) -> v1.Turn:
    return _only(turns_of([message], format))


def _only(items: Sequence[T]) -> T:
    if len(items) > 1:
        raise InvalidInput(f"the response holds {len(items)} items; give each by itself here")
    return items[0]


def _natives(message: Message, format: str) -> list[v1.Native]:
    """An SDK's object is in that SDK's format, whatever `format` says."""
    if isinstance(message, Mapping):
        if format == DEFAULT_FORMAT and "parts" in message:
            from threadd.formats import messages  # Most programs never need it, so it loads late.

            format = messages.framework_of(message) or format
        try:
            encoded = [jsontext.encoded(dict(message), "the message")]
        except InvalidInput:  # It may hold an SDK's objects, such as the blocks of a reply.
            format = sdk_objects.format_within(message) or format
            encoded = [jsontext.encoded(sdk_objects.plain(message, format), "the message")]
    elif isinstance(message, bytes):
        encoded = [message]
    elif sdk_objects.is_model(message):
        format = sdk_objects.format_of(message) or format
        found = sdk_objects.messages_in(message, format)
        encoded = [jsontext.encoded(each, "the message") for each in found]
    else:
        raise InvalidInput(
            f"a message cannot be a {type(message).__name__}: give each as a dict, "
            'such as {"role": "user", "content": "Hi"}, as an SDK\'s object, as bytes or as a Turn'
        )
    return [build(v1.Native, format=format, data=data) for data in encoded]
