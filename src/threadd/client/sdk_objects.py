"""Reads the objects of the vendors' SDKs as messages, without importing any SDK."""

import base64
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from threadd.common.errors import InvalidInput

Json = dict[str, Any]

# The format of the objects from each SDK's modules.
_FORMATS = {
    "anthropic.": "anthropic",
    "google.genai.": "gemini",
    "openai.types.chat.": "openai-chat",
    "openai.types.responses.": "openai-responses",
}
# No SDK puts its objects deeper in a message. The bound also ends a walk of a circular value.
_DEEPEST = 6


class Model(Protocol):
    """A Pydantic model, as the objects of every SDK are."""

    @property
    def model_dump(self) -> Callable[..., Any]: ...


def is_model(value: object) -> bool:
    return hasattr(type(value), "model_dump")


def format_of(model: object) -> str | None:
    modules = (kind.__module__ for kind in type(model).__mro__)
    found = (format for m in modules for start, format in _FORMATS.items() if m.startswith(start))
    return next(found, None)


def format_within(message: Mapping[str, Any]) -> str | None:
    """The format of the first of an SDK's objects that the message lists, such as a block."""
    items = (item for value in message.values() if isinstance(value, list) for item in value)
    return next(filter(None, map(format_of, items)), None)


def plain(value: Any, format: str, depth: int = 0) -> Any:
    """The value with each of an SDK's objects in it as that SDK would send it."""
    if is_model(value):
        return value.model_dump(
            mode="json",
            by_alias=True,
            exclude_unset=True,
            exclude_none=format == "gemini",
            exclude=getattr(value, "__api_exclude__", None),
            warnings=False,
        )
    if depth > _DEEPEST:
        return value
    if isinstance(value, Mapping):
        return {key: plain(item, format, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, format, depth + 1) for item in value]
    if isinstance(value, bytes) and format == "gemini":  # Google's SDK holds signatures as bytes.
        return base64.b64encode(value).decode()
    return value


def messages_in(model: Any, format: str) -> list[Json]:
    """The message itself or, for a whole response, its messages with its model and usage."""
    whole: Json = plain(model, format)
    beside: tuple[str, ...] = ("model", "usage")
    if format == "openai-chat" and "choices" in whole:
        found = [choice.get("message") for choice in whole["choices"][:1]]
    elif format == "openai-responses" and whole.get("object") == "response":
        found = [plain(item, format) for item in model.output]
    elif format == "gemini" and hasattr(model, "candidates"):
        found = [candidate.get("content") for candidate in whole.get("candidates", [])[:1]]
        beside = ("modelVersion", "usageMetadata")
    else:
        return [whole]
    if not (found and all(found)):
        raise InvalidInput(f"the {type(model).__name__} holds no finished message to append")
    found[-1] |= {key: whole[key] for key in beside if whole.get(key)}
    return found
