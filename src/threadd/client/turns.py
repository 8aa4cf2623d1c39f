"""Turns, as read and as written."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypeAlias

from threadd import v1
from threadd.client.arguments import Position, build, json_values, span
from threadd.client.views import View, parse_json, parse_values
from threadd.common import jsontext
from threadd.common.errors import InvalidInput

DEFAULT_FORMAT = "openai-chat"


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

    @classmethod
    def new(
        cls,
        message: Mapping[str, Any] | bytes | None = None,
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
            native=None if message is None else _native(message, format),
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


Appendable: TypeAlias = Mapping[str, Any] | bytes | Turn | v1.Turn


def turn_of(message: Appendable, format: str) -> v1.Turn:
    if isinstance(message, Turn):
        return message.proto
    return message if isinstance(message, v1.Turn) else v1.Turn(native=_native(message, format))


def _native(message: Mapping[str, Any] | bytes, format: str) -> v1.Native:
    if isinstance(message, Mapping):
        message = jsontext.encoded(dict(message), "the message")
    elif not isinstance(message, bytes):
        raise InvalidInput(
            f"a message cannot be a {type(message).__name__}: give each as a dict, "
            'such as {"role": "user", "content": "Hi"}, as bytes or as a Turn'
        )
    return build(v1.Native, format=format, data=message)
