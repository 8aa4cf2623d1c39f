"""Typed access to a parsed message. A wrong field is refused by its path, such as `content[2].id`.

`at` is the path of the object that is being read, ending in a dot unless it is the message itself.
"""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted

Json = dict[str, Any]

# This bound is far above any real count, and low enough for sums to fit in 64 bits.
_MAX_TOKENS = 2**48
_JSON_TYPES = {
    type(None): "missing or null",
    bool: "a boolean",
    str: "a string",
    list: "an array",
    dict: "an object",
}


def wrong(path: str, found: Any, wanted: str) -> InvalidInput:
    return InvalidInput(f"{path} is {_JSON_TYPES.get(type(found), 'a number')}; give {wanted}")


def role(message: Json, roles: Mapping[str, str]) -> str:
    """Our name for the message's role, which may be in any letter case."""
    name = message.get("role")
    if isinstance(name, str) and (ours := roles.get(name.lower())):
        return ours
    wanted = f"one of {', '.join(roles)}"
    if isinstance(name, str):
        raise InvalidInput(f"role {quoted(name)} is unknown; give {wanted}")
    raise wrong("role", name, wanted)


def string(holder: Json, key: str, at: str = "") -> str:
    value = holder.get(key)
    if not isinstance(value, str):
        raise wrong(at + key, value, "a string")
    return jsontext.well_formed(value)


def optional_string(holder: Json, key: str, at: str = "") -> str:
    return "" if holder.get(key) is None else string(holder, key, at)


def as_object(value: Any, path: str = "the record") -> Json:
    if not isinstance(value, dict):
        raise wrong(path, value, "an object")
    return value


def child(holder: Json, key: str, at: str = "") -> Json:
    return as_object(holder.get(key), at + key)


def optional_child(holder: Json, key: str, at: str = "") -> Json:
    return {} if holder.get(key) is None else child(holder, key, at)


def children(
    holder: Json, key: str, at: str = "", wanted: str = "an array"
) -> Iterator[tuple[Json, str]]:
    """Each object in an optional array, with its path."""
    values = holder.get(key)
    if values is None:
        return
    if not isinstance(values, list):
        raise wrong(at + key, values, wanted)
    for index, value in enumerate(values):
        path = f"{at}{key}[{index}]"
        yield as_object(value, path), path + "."


def required_children(holder: Json, key: str) -> Iterator[tuple[Json, str]]:
    if holder.get(key) is None:
        raise wrong(key, None, "an array")
    return children(holder, key)


def blocks(holder: Json, key: str, at: str = "") -> Iterator[tuple[Json, str]]:
    """Like `children`, for content, where a bare string stands for one text block."""
    content = holder.get(key)
    if not isinstance(content, str):
        yield from children(holder, key, at, "a string or an array of blocks")
    elif content:
        yield {"type": "text", "text": content}, at


def json_text(holder: Json, key: str) -> str:
    """A field that should hold JSON as text, though some providers send the value itself."""
    value = holder.get(key)
    if isinstance(value, str):
        return jsontext.well_formed(value)
    return "" if value is None else jsontext.dumps(value, key)


def tokens(holder: Json, key: str, at: str) -> int:
    value = holder.get(key)
    if value is None:
        return 0
    # Tools that hold every number as a fraction write 12 as 12.0.
    if type(value) not in (int, Decimal) or not 0 <= value <= _MAX_TOKENS or value != int(value):
        raise InvalidInput(f"{at}{key} is no count of tokens; give a whole number from 0 to 2^48")
    return int(value)


def openai_usage(message: Json, prompt: str, output: str) -> v1.Usage | None:
    """Read the usage of either OpenAI format. They differ only in the names of the two counts."""
    if not (counts := optional_child(message, "usage")):
        return None
    details = optional_child(counts, f"{prompt}_details", "usage.")
    return usage(
        prompt=tokens(counts, prompt, "usage."),
        output=tokens(counts, output, "usage."),
        cache_read=tokens(details, "cached_tokens", f"usage.{prompt}_details."),
        cache_write=tokens(details, "cache_write_tokens", f"usage.{prompt}_details."),
    )


def usage(*, prompt: int, output: int, cache_read: int, cache_write: int = 0) -> v1.Usage:
    """Counts that do not overlap, from a `prompt` count that includes the cached tokens."""
    return v1.Usage(
        input_tokens=max(0, prompt - cache_read - cache_write),
        output_tokens=output,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
        context_window=prompt + output,
    )
