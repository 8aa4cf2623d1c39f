"""One call's access to a thread's records."""

import os
from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from google.protobuf.timestamp_pb2 import Timestamp
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from threadd import Change, Error, NotFound, Reason, v1
from threadd.common import held_leases, items
from threadd.common.errors import failure, quoted
from threadd.integrations._fields import fill_in
from threadd.integrations.langgraph import _layout as layout
from threadd.integrations.langgraph import _stages as stages
from threadd.integrations.langgraph._cache import Cache, CachedThread
from threadd.integrations.langgraph._codec import Decoder, Encoder
from threadd.integrations.langgraph._edit import Edit
from threadd.integrations.langgraph._link import Link
from threadd.integrations.langgraph._nodes import Node, items_of, reachable
from threadd.integrations.langgraph._record_format import pack, unpack, unpacked_size

T = TypeVar("T")

TAG = "langgraph"

_ATTEMPTS = 100
# These errors mean that another process wrote, pruned or deleted first, so the step is retried.
_RACES = (Reason.RECORD_MISMATCH, Reason.HEAD_MOVED, Reason.THREAD_NOT_FOUND)


class _StaleCacheError(Exception):
    """A node is missing, or the epoch has changed."""


class Thread:
    known: CachedThread

    def __init__(
        self,
        link: Link,
        cache: Cache,
        serde: SerializerProtocol,
        channel: str | None,
        fields: dict[str, Any],
        id: object,
    ) -> None:
        self.link = link
        self.serde = serde
        self.id = str(id)
        self._cache = cache
        self._scope = v1.Scope(thread_id=self.id)
        self._encrypted = isinstance(serde, EncryptedSerializer)
        # The channel that the turns show. An encrypted thread has none, since turns are plaintext.
        self.channel = None if self._encrypted else channel
        # The user, app and ttl that a write gives the thread, if it lacks them.
        self.fields = fields
        # The time at which a copied checkpoint was made. Other writes are dated by the daemon.
        self.time: Timestamp | None = None
        # The head at the last scan. It is empty before one, and if the daemon is too old to say.
        self.head = ""
        # True once the daemon has said that there is no such thread.
        self.is_missing = False

    @property
    def lease_token(self) -> str:
        return held_leases.token(self.link.client, self.id)

    async def attempt(self, step: Callable[[], Awaitable[T]], *, create: bool = False) -> T | None:
        """Run `step`, retrying after races. Return None if the thread never had a checkpoint."""
        known, left = self._cache.get(self.id), _ATTEMPTS
        while True:
            try:
                known = known or await self._revalidate(None)
                if create and (known is None or (self._encrypted and not known.epoch.value)):
                    known = await self._initialize(known)
                if known is None:
                    return None
                self.known = known
                if create and not known.fields.issuperset(self.fields):
                    await fill_in(self.link.client, self.id, self.fields, updated_at=self.time)
                    known.fields.update(self.fields)
                result = await step()
            except _StaleCacheError:
                if (known := await self._revalidate(known)) is self.known:
                    problem = f"thread {quoted(self.id)} lacks a record that a checkpoint needs"
                    raise failure(Reason.DAMAGED, f"{problem}; restore a backup") from None
            except Error as error:
                if error.reason not in _RACES or not (left := left - 1):
                    raise
                known = await self._revalidate(known)
            else:
                self._cache.keep(self.id, known)
                return result

    def forget(self) -> None:
        self._cache.forget(self.id)

    async def get(self, *keys: bytes) -> dict[bytes, v1.Record]:
        return await self.link.get(self._scope, keys)

    async def scan(
        self, prefix: bytes, *, start: bytes = b"", end: bytes | None = None, **options: Any
    ) -> list[v1.Record]:
        keys = v1.KeyRange(prefix=prefix, start=start, end=end)
        request = v1.ScanRecordsRequest(scope=self._scope, range=keys, descending=True, **options)
        pages = await self.link.pages(request)
        self.head, known = pages[0].head, self.known
        if known.nodes and self.head not in (
            known.checked_head,
            known.latest and known.latest.head,
        ):
            epoch = (await self.get(layout.EPOCH)).get(layout.EPOCH, v1.Record())
            if epoch.version != known.epoch.version:
                raise _StaleCacheError
            known.checked_head = self.head
        return [record for page in pages for record in page.records]

    async def turns(self, **options: Any) -> tuple[str, list[v1.Turn]]:
        """The head, and the turns that the options of a Read choose."""
        pages = await self.link.pages(v1.ReadRequest(thread_id=self.id, **options))
        return pages[0].head, [turn for page in pages for turn in page.turns]

    def nodes(self, edit: Edit | None) -> Mapping[bytes, list[Any]]:
        return ChainMap(edit.encoder.fresh.nodes, self.known.nodes) if edit else self.known.nodes

    async def fetch(self, roots: Iterable[Node], edit: Edit | None = None) -> None:
        """Load every node under the roots into the cache, with one call for each level."""
        nodes = self.nodes(edit)
        while digests := [digest for digest in reachable(roots, nodes) if digest not in nodes]:
            found = await self.get(*(layout.NODES + digest for digest in digests))
            if len(found) < len(digests):
                raise _StaleCacheError
            for key, record in found.items():
                self._cache_node(key, unpack(record.value), record.value, record.version)
            roots = digests

    async def decode(self, roots: Sequence[Node], edit: Edit | None = None) -> list[Any]:
        decoder = Decoder(self.serde, self.known, self.nodes(edit))
        try:
            return [decoder.decode(root) for root in roots]
        except KeyError:
            await self.fetch(roots, edit)
            return [decoder.decode(root) for root in roots]

    async def items(self, sequence: Node) -> list[Any]:
        try:
            return items_of(sequence, self.known.nodes)
        except KeyError:
            await self.fetch([sequence])
            return items_of(sequence, self.known.nodes)

    def checkpoint(self, row: layout.Row) -> Any:
        """Decode a row's checkpoint, without its channel values."""
        kind, data = row.rest
        return self.serde.loads_typed((kind, data))

    def edit(self) -> Edit:
        salt = b""
        if self._encrypted and (sealed := self.known.epoch.value):
            salt = self.serde.loads_typed(tuple(unpack(sealed)))
        return Edit(Encoder(self.serde, self.known, salt))

    async def commit(self, edit: Edit) -> list[Any]:
        """Commit the edit with any buffered writes. Return the write's and the append's replies."""
        if edit.deletes_nodes:
            return await self._send(edit)
        with self.known.write_buffer.drain() as others:
            for other in others:
                edit.merge(other)
            return await self._send(edit)

    async def _send(self, edit: Edit) -> list[Any]:
        known, fresh = self.known, edit.encoder.fresh
        values = {layout.NODES + digest: pack(node) for digest, node in fresh.nodes.items()}
        changes = [Change.put(key, value, if_absent=True) for key, value in values.items()]
        changes += [*edit.changes, Change.put(layout.TOUCH, b"")]
        request = self._write(changes, self._preconditions(known) | edit.expected)
        try:
            replies = await self.link.commit(request, *([edit.append] if edit.append else []))
        except Error as error:
            if (allowed := items.allowed_by(error)) is None:
                raise
            replies = await stages.commit(self.link, request, edit.append, allowed)
        written = replies[0]
        stored = zip(values.items(), fresh.nodes.values(), written.counts, strict=False)
        for (key, value), node, count in stored:
            self._cache_node(key, node, value, count and written.version)
        known.digests.update(fresh.digests)
        known.split = fresh.split or known.split
        return replies

    def _cache_node(self, key: bytes, node: list[Any], packed: bytes, version: int) -> None:
        known = self.known
        known.nodes[key.removeprefix(layout.NODES)] = node
        # an estimate that includes images and overhead
        known.size += 3 * unpacked_size(packed) + 500
        if version > known.newest[0]:
            known.newest = version, key

    @staticmethod
    def _preconditions(known: CachedThread) -> dict[bytes, int]:
        """The record versions that prove that every cached node is still stored."""
        version, key = known.newest
        return {layout.EPOCH: known.epoch.version} | ({key: version} if key else {})

    async def _revalidate(self, known: CachedThread | None) -> CachedThread | None:
        """Return `known` if it is still valid, else an empty entry, or None without an EPOCH."""
        preconditions = self._preconditions(known) if known else {layout.EPOCH: 0}
        try:
            found = await self.get(*preconditions)
        except NotFound:
            found, self.is_missing = {}, True
        if known and preconditions == {key: record.version for key, record in found.items()}:
            known.latest = None
            return known
        self.forget()
        return CachedThread(found[layout.EPOCH]) if layout.EPOCH in found else None

    async def _initialize(self, known: CachedThread | None) -> CachedThread:
        salt = pack(self.serde.dumps_typed(os.urandom(16))) if self._encrypted else b""
        fields = v1.ThreadFields(tags=[TAG])
        expected = {layout.EPOCH: known.epoch.version if known else 0}
        *_, written = await self.link.commit(
            v1.CreateRequest(id=self.id, fields=fields, exist_ok=True, created_at=self.time),
            v1.UpdateRequest(thread_id=self.id, fields=fields, updated_at=self.time),
            self._write([Change.put(layout.EPOCH, salt)], expected),
        )
        return CachedThread(v1.Record(value=salt, version=written.version))

    def _write(
        self, changes: list[v1.RecordChange], expected: dict[bytes, int]
    ) -> v1.WriteRecordsRequest:
        versions = [v1.RecordVersion(key=key, version=version) for key, version in expected.items()]
        return v1.WriteRecordsRequest(scope=self._scope, changes=changes, expected=versions)
