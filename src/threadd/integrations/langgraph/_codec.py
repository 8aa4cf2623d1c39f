"""Encodes values as the nodes that `_nodes` describes, and decodes them."""

import hashlib
import zlib
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.types import _TranscriptRef

from threadd.integrations.langgraph._nodes import (
    DICT,
    LEAF,
    LIST,
    PLAIN_MESSAGES,
    POINTER,
    RUN,
    WRAPPED,
    WRAPPERS,
    Node,
    NodeCache,
    Split,
    from_image,
    image_of,
    items_of,
    message_images,
)

# A node larger than this gets a record of its own.
_INLINE_BYTES = 160
# A list or dict larger than this is split into nodes.
_WHOLE_BYTES = 512
_USUAL_RUN, _LONGEST_RUN = 8, 64
_JOINS = {kind.__name__: wrapper.join for kind, wrapper in WRAPPERS.items()}


class Encoder:
    """Makes the nodes of one write. Those that the thread lacks gather in `fresh`."""

    def __init__(self, serde: SerializerProtocol, known: NodeCache, salt: bytes) -> None:
        self.fresh = NodeCache()
        self._serde = serde
        self._known = known
        self._salt = salt

    def encode(self, value: Any) -> Node:
        kind = type(value)
        if kind in PLAIN_MESSAGES:
            return self.digests([value])[0]
        if kind is list or kind is dict:
            return self._container(value)
        if wrapper := WRAPPERS.get(kind):
            return [WRAPPED, kind.__name__, self.encode(wrapper.split(value))]
        return self._leaf(value)

    def digests(self, values: Sequence[Any]) -> list[bytes]:
        """Give each value a record of its own, however small."""
        known = self._known.digests.get
        pairs = zip(values, message_images(values), strict=True)
        return [known(image) or self._digest(value, image) for value, image in pairs]

    def sequence(self, items: list[Any], kind: int = LIST) -> Node:
        """Split items into runs at content-defined boundaries, so that an edit changes few runs.

        The runs form a sequence in turn. Items after the last run stay in the node itself.
        """
        return self._join(self._split(items, Split([], [], [])), items, kind)

    def conversation(self, digests: list[bytes]) -> Node:
        """Like `sequence`, but reuses the last conversation's runs if they are a prefix."""
        earlier = self._known.split
        if earlier is None or digests[: len(earlier.items)] != earlier.items:
            earlier = Split([], [], [])
        self.fresh.split = self._split(digests, earlier)
        return self._join(self.fresh.split, digests, LIST)

    def _split(self, items: list[Any], earlier: Split) -> Split:
        runs, start = list(earlier.runs), len(earlier.items)
        for end, item in enumerate(items[start:], start + 1):
            mark = item[0] if isinstance(item, bytes) else zlib.crc32(ormsgpack.packb(item))
            if end - start > (_LONGEST_RUN if mark % _USUAL_RUN else 1):
                runs.append([RUN, self._store([LIST, *items[start:end]])])
                start = end
        if len(runs) == len(earlier.runs):
            return earlier
        top = [[RUN, self._store(self.sequence(runs))]] if len(runs) > 1 else runs
        return Split(items[:start], runs, top)

    def _join(self, split: Split, items: list[Any], kind: int) -> Node:
        node = [kind, *split.top, *items[len(split.items) :]]
        return self._store(node) if len(ormsgpack.packb(node)) > _INLINE_BYTES else node

    def _digest(self, value: Any, image: bytes) -> bytes:
        digest = self._store((self._leaf if type(value) in PLAIN_MESSAGES else self.encode)(value))
        if image:
            self.fresh.digests[image] = digest
        return digest

    def _container(self, value: list[Any] | dict[Any, Any]) -> Node:
        if not (image := image_of(value)):
            return self._parts(value)
        is_vector = isinstance(value, list) and value and isinstance(value[0], float)
        if len(image) <= _WHOLE_BYTES or is_vector:
            return self._leaf(value)
        image = self._hash(image)
        if digest := self._known.digests.get(image):
            return digest
        digest = self.fresh.digests[image] = self._store(self._parts(value))
        return digest

    def _parts(self, value: list[Any] | dict[Any, Any]) -> Node:
        if isinstance(value, list):
            return self.sequence([self.encode(item) for item in value])
        # The serializer encodes a tuple or a UUID differently as a key, so such dicts stay whole.
        if {str, int}.issuperset(map(type, value)):
            return self.sequence([self.encode(part) for part in chain(*value.items())], DICT)
        return self._leaf(value)

    def _leaf(self, value: Any) -> Node:
        if isinstance(self._serde, EncryptedSerializer):
            # Ciphertext differs each time, so the digest is taken of the plaintext.
            digest = self._hash(ormsgpack.packb([LEAF, *self._serde.serde.dumps_typed(value)]))
            if digest not in self._known.nodes:
                self.fresh.nodes[digest] = [LEAF, *self._serde.dumps_typed(value)]
            return digest
        kind, data = self._serde.dumps_typed(value)
        node = [LEAF, kind, bytes(data)]
        return self._store(node) if len(data) > _INLINE_BYTES else node

    def _store(self, node: Node) -> bytes:
        if isinstance(node, bytes):
            return node
        digest = self._hash(ormsgpack.packb(node))
        if digest not in self._known.nodes:
            self.fresh.nodes[digest] = node
        return digest

    def _hash(self, content: bytes) -> bytes:
        return hashlib.blake2b(content, digest_size=16, key=self._salt).digest()


class Decoder:
    """Decodes nodes into fresh values. Raises KeyError if `nodes` lacks one."""

    def __init__(
        self, serde: SerializerProtocol, known: NodeCache, nodes: Mapping[bytes, list[Any]]
    ) -> None:
        self._serde = serde
        self._known = known
        self._nodes = nodes

    def decode(self, node: Node) -> Any:
        if isinstance(node, bytes):
            seen = self._known.images.get(node)
            return from_image(*seen) if seen else self._stored(node)
        kind = node[0]
        if kind == LEAF:
            return self._serde.loads_typed((node[1], node[2]))
        if kind == WRAPPED:
            return _JOINS[node[1]](self.decode(node[2]))
        if kind == POINTER:
            return _TranscriptRef(*node[1:])
        values = list(map(self.decode, items_of(node, self._nodes)))
        return values if kind == LIST else dict(zip(values[::2], values[1::2], strict=True))

    def _stored(self, digest: bytes) -> Any:
        value = self.decode(self._nodes[digest])
        if image := message_images([value])[0]:
            self._known.images[digest] = type(value), image
            if digest in self._known.nodes:
                self._known.digests[image] = digest
        return value
