"""Values as trees of content-addressed nodes, so that what checkpoints share is stored once.

A node is the digest of a stored node, or a list that begins with its kind:

    [LEAF, type, bytes]          what the serializer made of a value
    [LIST, *items]
    [DICT, *keys and values]
    [RUN, digest]                among items, stands for those of the LIST with that digest
    [WRAPPED, name, value]       one of WRAPPERS, taken apart
    [POINTER, transcript, head]
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import ormsgpack
from langchain_core import messages
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.types import Overwrite, Send

Node: TypeAlias = bytes | list[Any]

LEAF, LIST, DICT, RUN, WRAPPED, POINTER = range(6)

# Classes whose instances are no more than their fields.
PLAIN_MESSAGES = frozenset(
    (messages.AIMessage, messages.HumanMessage, messages.SystemMessage, messages.ToolMessage)
)

_BUILTINS_ONLY = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
)
_new, _assign = object.__new__, object.__setattr__


class Wrapper(NamedTuple):
    """One of LangGraph's own classes that may hold a whole state."""

    split: Callable[[Any], Any]
    join: Callable[[Any], Any]


WRAPPERS: dict[type, Wrapper] = {
    _DeltaSnapshot: Wrapper(lambda snapshot: snapshot.value, _DeltaSnapshot),
    Overwrite: Wrapper(lambda overwrite: overwrite.value, Overwrite),
    Send: Wrapper(
        lambda send: [send.node, send.arg, send.timeout],
        lambda parts: Send(parts[0], parts[1], timeout=parts[2]),
    ),
}


class Split(NamedTuple):
    """The first items of a sequence, the runs that they make, and what stands for all of those."""

    items: list[Any]
    runs: list[Any]
    top: list[Any]


class NodeCache:
    """The nodes that a thread is known to hold, with all their descendants."""

    def __init__(self) -> None:
        self.nodes: dict[bytes, list[Any]] = {}
        # Maps a value's image (see `image_of`) to its digest, to avoid serializing it again.
        self.digests: dict[bytes, bytes] = {}
        # Maps a message's digest to its class and image, to avoid validating it again.
        self.images: dict[bytes, tuple[Any, bytes]] = {}
        # The runs of the conversation that was last stored.
        self.split: Split | None = None


def image_of(value: Any) -> bytes:
    """A value's image: its exact MessagePack, or empty if it holds any type not built in."""
    try:
        return ormsgpack.packb(value, option=_BUILTINS_ONLY)
    except ormsgpack.MsgpackEncodeError:
        return b""


def message_images(values: Sequence[Any]) -> list[bytes]:
    """The image of each plain message's fields, or empty for any other value.

    Images are cache keys that are many times faster to make than the serializer's output. Object
    identity would be faster still, but a graph may edit a message in place.
    """
    return [
        image_of(value.__dict__)
        if type(value) in PLAIN_MESSAGES and not value.__pydantic_extra__
        else b""
        for value in values
    ]


def from_image(kind: Any, image: bytes) -> Any:
    """A copy of a message that the serializer made earlier, built as Pydantic unpickles one."""
    fields, message = ormsgpack.unpackb(image), _new(kind)
    _assign(message, "__dict__", fields)
    _assign(message, "__pydantic_fields_set__", set(fields))
    _assign(message, "__pydantic_extra__", {})
    _assign(message, "__pydantic_private__", None)
    return message


def links(node: Node) -> Iterator[Node]:
    """The digests and pointers in a node."""
    if isinstance(node, bytes) or node[0] == POINTER:
        yield node
    elif node[0] != LEAF:
        for child in node[2 if node[0] == WRAPPED else 1 :]:
            yield from links(child)


def items_of(node: Node, nodes: Mapping[bytes, list[Any]]) -> list[Node]:
    """The items of a LIST or DICT. KeyError if a node that holds some is missing."""
    items: list[Node] = []
    for item in (nodes[node] if isinstance(node, bytes) else node)[1:]:
        if isinstance(item, bytes) or item[0] != RUN:
            items.append(item)
        else:
            items += items_of(item[1], nodes)
    return items


def reachable(roots: Iterable[Node], nodes: Mapping[bytes, list[Any]]) -> set[bytes]:
    """The digests under the roots, as far as `nodes` leads."""
    found: set[bytes] = set()
    waiting = list(roots)
    while waiting:
        for link in links(waiting.pop()):
            if isinstance(link, bytes) and link not in found:
                found.add(link)
                if link in nodes:
                    waiting.append(nodes[link])
    return found
