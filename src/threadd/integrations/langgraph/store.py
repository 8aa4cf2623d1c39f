"""LangGraph's store interface, over the records of the namespace."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any

import orjson
from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    validate_op_namespace,
)

from threadd import Change, InvalidInput, v1
from threadd.integrations._shared import AnyClient, Clients
from threadd.integrations.langgraph import _filters as filters
from threadd.integrations.langgraph import _vectors as vectors
from threadd.integrations.langgraph._layout import digest
from threadd.integrations.langgraph._link import Link, run_blocking

# A record's key is one of these prefixes, then the item's namespace joined by dots and cut to
# _NAMESPACE_BYTES, then \0, then a digest that identifies the item.
_ITEMS, _VECTORS = b"lg/i", b"lg/v"
_NAMESPACE_BYTES = 320
_ALL = 2**31 - 1
_COPY_ITEMS = 100


class ThreaddStore(BaseStore):
    """Keeps items for all threads. The daemon expires them, so no sweeper is needed."""

    supports_ttl = True

    def __init__(
        self,
        *,
        client: AnyClient | None = None,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        self._clients = Clients(client)
        self._index = vectors.Index(index) if index else None
        self.index_config = index
        self.ttl_config = ttl

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return run_blocking(_Batch(Link(self._clients.sync()), self._index).run(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await _Batch(Link(await self._clients.aio()), self._index).run(ops)

    def copy_from(self, source: BaseStore) -> int:
        """Copy another store's items with their times, and count them. A newer one here stays."""
        return run_blocking(self._copy_from(Link(self._clients.sync()), source))

    async def acopy_from(self, source: BaseStore) -> int:
        """`copy_from`, through the source's async methods."""
        return await self._copy_from(Link(await self._clients.aio()), source)

    async def _copy_from(self, link: Link, source: BaseStore) -> int:
        ttl, count = (self.ttl_config or {}).get("default_ttl"), 0
        # Stores page by an order that has ties, so paging could miss items.
        for namespace in await link.invoke(source, "list_namespaces", limit=_ALL):
            found = await link.invoke(source, "search", namespace, limit=_ALL, refresh_ttl=False)
            items = [item for item in found if item.namespace == namespace]
            for start in range(0, len(items), _COPY_ITEMS):
                count += await _Batch(link, self._index).copy(
                    items[start : start + _COPY_ITEMS], ttl
                )
        return count


class _Batch:
    """One batch. As in LangGraph's own stores, reads precede its puts, which commit together."""

    def __init__(self, link: Link, index: vectors.Index | None) -> None:
        self._link = link
        self._index = index
        self._changes: list[v1.RecordChange] = []

    async def run(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        for op in ops:
            validate_op_namespace(op)
        named = {_ITEMS + _name(op) for op in ops if isinstance(op, GetOp | PutOp)}
        stored = await self._link.get(None, named)
        results: list[Result] = []
        for op in ops:
            result: Result = None
            if isinstance(op, GetOp) and (record := stored.get(_ITEMS + _name(op))):
                result = _item_in(record)
                self._refresh(op, record)
            elif isinstance(op, SearchOp):
                result = await self._search(op)
            elif isinstance(op, ListNamespacesOp):
                result = await self._namespaces(op)
            results.append(result)
        now, puts = datetime.now(UTC), {}
        for op in ops:
            if isinstance(op, PutOp):
                earlier = stored.get(_ITEMS + _name(op))
                puts[_name(op)] = op, _item_in(earlier).created_at if earlier else now, now
        await self._put(puts)
        await self._commit()
        return results

    async def copy(self, items: list[Item], ttl: float | None) -> int:
        """Put the items that are missing here or older, and count them."""
        stored = await self._link.get(None, [_ITEMS + _name(item) for item in items])
        puts = {}
        for item in items:
            created, updated = _in_utc(item.created_at), _in_utc(item.updated_at)
            ours = (record := stored.get(_ITEMS + _name(item))) and _item_in(record)
            # SqliteStore's times are whole seconds, so an equal time may hide a change.
            if not ours or (ours.updated_at <= updated and ours.value != item.value):
                op = PutOp(item.namespace, item.key, item.value, ttl=ttl)
                puts[_name(item)] = op, created, updated
        await self._put(puts)
        await self._commit()
        return len(puts)

    async def _commit(self) -> None:
        if self._changes:
            scope = v1.Scope(namespace=True)
            await self._link.call(v1.WriteRecordsRequest(scope=scope, changes=self._changes))

    async def _put(self, puts: Mapping[bytes, tuple[PutOp, datetime, datetime]]) -> None:
        """Each put comes with the times at which its item was created and updated."""
        embedded: list[tuple[bytes, float | None, list[str]]] = []
        for name, (op, *times) in puts.items():
            self._changes += Change.delete(_ITEMS + name), Change.delete(_VECTORS + name)
            # The daemon reads a ttl of zero as no expiry, so such an item is only deleted.
            if op.value is None or (op.ttl is not None and op.ttl <= 0):
                continue
            item = _item(op, *times)
            ttl = op.ttl and op.ttl * 60
            self._changes.append(Change.put(_ITEMS + name, item, ttl=ttl))
            if self._index and (texts := self._index.texts(op, orjson.loads(item)["value"])):
                embedded.append((name, ttl, texts))
        if self._index and embedded:
            distinct = list({text: None for *_, texts in embedded for text in texts})
            made = await self._link.invoke(self._index.embeddings, "embed_documents", distinct)
            found = dict(zip(distinct, made, strict=True))
            for name, ttl, texts in embedded:
                packed = self._index.pack([found[text] for text in texts])
                self._changes.append(Change.put(_VECTORS + name, packed, ttl=ttl))

    async def _search(self, op: SearchOp) -> list[SearchItem]:
        prefix, passes = tuple(op.namespace_prefix), filters.compiled(op.filter)
        found = []
        for record in await self._scan(_ITEMS, prefix):
            item = SearchItem(**orjson.loads(record.value))
            if item.namespace[: len(prefix)] == prefix and passes(item.value):
                found.append((item, record))
        found.sort(key=lambda pair: pair[0].updated_at, reverse=True)
        if self._index and op.query and found:
            embedded = await self._link.invoke(self._index.embeddings, "embed_query", op.query)
            query = self._index.unit(embedded)
            packed = {r.key[len(_VECTORS) :]: r.value for r in await self._scan(_VECTORS, prefix)}
            for item, record in found:
                if item_vectors := packed.get(record.key[len(_ITEMS) :]):
                    item.score = vectors.score(query, item_vectors)
            found = [pair for pair in found if pair[0].score is not None]
            found.sort(key=lambda pair: pair[0].score or 0, reverse=True)
        found = _window(found, op)
        for _, record in found:
            self._refresh(op, record)
        return [item for item, _ in found]

    async def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        conditions = op.match_conditions or ()
        path = next((c.path for c in conditions if c.match_type == "prefix"), ())
        prefix = tuple(takewhile(lambda label: label != "*", path))
        found, cut_short = set(), []
        for record in await self._scan(_ITEMS, prefix, keys_only=True):
            dotted = record.key[len(_ITEMS) :].partition(b"\0")[0]
            if len(dotted) < _NAMESPACE_BYTES:
                found.add(tuple(dotted.decode().split(".")[:-1]))
            else:
                cut_short.append(record.key)
        for record in (await self._link.get(None, cut_short)).values():
            found.add(tuple(orjson.loads(record.value)["namespace"]))
        matching = {
            namespace[: op.max_depth]
            for namespace in found
            if all(filters.namespace_matches(namespace, condition) for condition in conditions)
        }
        return _window(sorted(matching, key=".".join), op)

    async def _scan(self, table: bytes, prefix: tuple[str, ...], **options: Any) -> list[v1.Record]:
        return await self._link.scan(table + _dotted(prefix), **options)

    def _refresh(self, op: GetOp | SearchOp, record: v1.Record) -> None:
        if op.refresh_ttl and record.HasField("expires_at"):
            name = record.key[len(_ITEMS) :]
            self._changes += Change.refresh(_ITEMS + name), Change.refresh(_VECTORS + name)


def _dotted(namespace: tuple[str, ...]) -> bytes:
    text = "".join(f"{label}." for label in namespace)
    return text.encode(errors="surrogatepass")[:_NAMESPACE_BYTES]


def _name(op: GetOp | PutOp | Item) -> bytes:
    return _dotted(op.namespace) + b"\0" + digest(f"{'.'.join(op.namespace)}\0{op.key}")


def _item_in(record: v1.Record) -> Item:
    return Item(**orjson.loads(record.value))


def _in_utc(time: datetime) -> datetime:
    """SqliteStore gives times in UTC without saying so."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _item(op: PutOp, created: datetime, updated: datetime) -> bytes:
    fields = {"namespace": op.namespace, "key": op.key, "value": dict(op.value or {})}
    try:
        return orjson.dumps(fields | {"created_at": created, "updated_at": updated})
    except orjson.JSONEncodeError as error:
        raise InvalidInput(f"the item {op.key!r} cannot be written as JSON: {error}") from None


def _window(results: list[Any], op: SearchOp | ListNamespacesOp) -> list[Any]:
    if op.offset < 0 or op.limit < 0:
        raise InvalidInput("limit and offset cannot be negative")
    return results[op.offset : op.offset + op.limit]
