"""LangGraph's store interface, over the records of the namespace and of its users."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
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

from threadd import Change, Conflict, InvalidInput, v1
from threadd.integrations._shared import AnyClient, Clients
from threadd.integrations.langgraph import _filters as filters
from threadd.integrations.langgraph import _vectors as vectors
from threadd.integrations.langgraph._layout import digest
from threadd.integrations.langgraph._link import Link, run_blocking
from threadd.integrations.langgraph._owners import Namespace, Owner, Owners

# A record's key is one of these prefixes, then the item's namespace joined by dots and cut to
# _NAMESPACE_BYTES, then \0, then a digest that identifies the item.
_ITEMS, _VECTORS = b"lg/i", b"lg/v"
_NAMESPACE_BYTES = 320
_ALL = 2**31 - 1
_COPY_ITEMS = 100


class ThreaddStore(BaseStore):
    """Keeps items for all threads. The daemon expires them, so no sweeper is needed.

    An item whose namespace starts like one of `user_namespaces`, such as `("memories", "{user}")`,
    belongs to that user of `app`, and is exported and erased with the user's other data.
    """

    supports_ttl = True

    def __init__(
        self,
        *,
        client: AnyClient | None = None,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
        user_namespaces: Iterable[Sequence[str]] = (),
        app: str = "",
    ) -> None:
        self._clients = Clients(client)
        self._owners = Owners(user_namespaces, app)
        self._index = vectors.Index(index) if index else None
        self.index_config = index
        self.ttl_config = ttl

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return run_blocking(self._batch(Link(self._clients.sync())).run(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._batch(Link(await self._clients.aio())).run(ops)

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
                count += await self._batch(link).copy(items[start : start + _COPY_ITEMS], ttl)
        return count

    def _batch(self, link: Link) -> "_Batch":
        return _Batch(link, self._index, self._owners)


class _Batch:
    """One batch. As in LangGraph's own stores, reads precede its puts, which commit together."""

    def __init__(self, link: Link, index: vectors.Index | None, owners: Owners) -> None:
        self._link = link
        self._index = index
        self._owners = owners
        self._changes: defaultdict[Owner, list[v1.RecordChange]] = defaultdict(list)

    async def run(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        for op in ops:
            validate_op_namespace(op)
        await self._move_to_users()
        stored = await self._stored(op for op in ops if isinstance(op, GetOp | PutOp))
        results: list[Result] = []
        for op in ops:
            result: Result = None
            if isinstance(op, GetOp) and (record := stored.get(_ITEMS + _name(op))):
                result = _item_in(record)
                self._refresh(op, op.namespace, record)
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
        await self._move_to_users()
        stored = await self._stored(items)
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

    async def _stored(self, named: Iterable[GetOp | PutOp | Item]) -> dict[bytes, v1.Record]:
        keys: defaultdict[Owner, set[bytes]] = defaultdict(set)
        for each in named:
            keys[self._owners.of(each.namespace)].add(_ITEMS + _name(each))
        stored = {}
        for owner in keys:
            stored.update(await self._link.get(self._owners.scope(owner), keys[owner]))
        return stored

    async def _commit(self, *also: v1.WriteRecordsRequest) -> None:
        changes, self._changes = self._changes, defaultdict(list)
        if changes or also:
            scope = self._owners.scope
            writes = (v1.WriteRecordsRequest(scope=scope(o), changes=changes[o]) for o in changes)
            await self._link.commit(*also, *writes)

    async def _move_to_users(self) -> None:
        """Once for each store, give users the items that were stored without its patterns."""
        for prefix in list(self._owners.unmoved):
            held = await self._namespace_by_key(None, prefix)
            keys = [key for key, namespace in held.items() if self._owners.of(namespace)]
            while keys:
                with suppress(Conflict):
                    await self._move(keys[-_COPY_ITEMS:])
                    del keys[-_COPY_ITEMS:]
            self._owners.unmoved.discard(prefix)

    async def _move(self, keys: list[bytes]) -> None:
        """An item keeps its vectors and its time of expiry. A newer one that its user has stays."""
        shared, now = self._owners.scope(None), datetime.now(UTC)
        names = [key[len(_ITEMS) :] for key in keys]
        old = await self._link.get(shared, [*keys, *(_VECTORS + name for name in names)])
        items = {name: _item_in(old[_ITEMS + name]) for name in names if _ITEMS + name in old}
        theirs, removal = await self._stored(items.values()), v1.WriteRecordsRequest(scope=shared)
        for name, item in items.items():
            removal.changes.extend(_deletion(name))
            removal.expected.add(key=_ITEMS + name, version=old[_ITEMS + name].version)
            if (held := theirs.get(_ITEMS + name)) and _item_in(held).updated_at >= item.updated_at:
                continue
            changes = self._changes[self._owners.of(item.namespace)]
            changes += _deletion(name)
            for record in filter(None, (old[_ITEMS + name], old.get(_VECTORS + name))):
                left = max(record.expires_at.ToDatetime(UTC) - now, timedelta(seconds=1))
                ttl = left if record.HasField("expires_at") else None
                changes.append(Change.put(record.key, record.value, ttl=ttl))
        await self._commit(removal)

    async def _put(self, puts: Mapping[bytes, tuple[PutOp, datetime, datetime]]) -> None:
        """Each put comes with the times at which its item was created and updated."""
        embedded: list[tuple[Owner, bytes, float | None, list[str]]] = []
        for name, (op, *times) in puts.items():
            owner = self._owners.of(op.namespace)
            self._changes[owner] += _deletion(name)
            # The daemon reads a ttl of zero as no expiry, so such an item is only deleted.
            if op.value is None or (op.ttl is not None and op.ttl <= 0):
                continue
            item = _item(op, *times)
            ttl = op.ttl and op.ttl * 60
            self._changes[owner].append(Change.put(_ITEMS + name, item, ttl=ttl))
            if self._index and (texts := self._index.texts(op, orjson.loads(item)["value"])):
                embedded.append((owner, name, ttl, texts))
        if self._index and embedded:
            distinct = list({text: None for *_, texts in embedded for text in texts})
            made = await self._link.invoke(self._index.embeddings, "embed_documents", distinct)
            found = dict(zip(distinct, made, strict=True))
            for owner, name, ttl, texts in embedded:
                packed = self._index.pack([found[text] for text in texts])
                self._changes[owner].append(Change.put(_VECTORS + name, packed, ttl=ttl))

    async def _search(self, op: SearchOp) -> list[SearchItem]:
        prefix, passes = tuple(op.namespace_prefix), filters.compiled(op.filter)
        found, owners = [], await self._owners.under(self._link, prefix)
        for record in await self._scan(owners, _ITEMS, prefix):
            item = SearchItem(**orjson.loads(record.value))
            if item.namespace[: len(prefix)] == prefix and passes(item.value):
                found.append((item, record))
        found.sort(key=lambda pair: pair[0].updated_at, reverse=True)
        if self._index and op.query and found:
            embedded = await self._link.invoke(self._index.embeddings, "embed_query", op.query)
            query = self._index.unit(embedded)
            scanned = await self._scan(owners, _VECTORS, prefix)
            packed = {record.key[len(_VECTORS) :]: record.value for record in scanned}
            for item, record in found:
                if item_vectors := packed.get(record.key[len(_ITEMS) :]):
                    item.score = vectors.score(query, item_vectors)
            found = [pair for pair in found if pair[0].score is not None]
            found.sort(key=lambda pair: pair[0].score or 0, reverse=True)
        found = _window(found, op)
        for item, record in found:
            self._refresh(op, item.namespace, record)
        return [item for item, _ in found]

    async def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        conditions = op.match_conditions or ()
        path = next((c.path for c in conditions if c.match_type == "prefix"), ())
        prefix = tuple(takewhile(lambda label: label != "*", path))
        found: set[Namespace] = set()
        for owner in await self._owners.under(self._link, prefix):
            found.update((await self._namespace_by_key(owner, prefix)).values())
        matching = {
            namespace[: op.max_depth]
            for namespace in found
            if all(filters.namespace_matches(namespace, condition) for condition in conditions)
        }
        return _window(sorted(matching, key=".".join), op)

    async def _namespace_by_key(self, owner: Owner, prefix: Namespace) -> dict[bytes, Namespace]:
        found, cut_short = {}, []
        for record in await self._scan([owner], _ITEMS, prefix, keys_only=True):
            dotted = record.key[len(_ITEMS) :].partition(b"\0")[0]
            if len(dotted) < _NAMESPACE_BYTES:
                found[record.key] = tuple(dotted.decode().split(".")[:-1])
            else:
                cut_short.append(record.key)
        for key, record in (await self._link.get(self._owners.scope(owner), cut_short)).items():
            found[key] = tuple(orjson.loads(record.value)["namespace"])
        return found

    async def _scan(
        self, owners: Iterable[Owner], table: bytes, prefix: Namespace, **options: Any
    ) -> list[v1.Record]:
        start, found = table + _dotted(prefix), []
        for owner in owners:
            found += await self._link.scan(self._owners.scope(owner), start, **options)
        return sorted(found, key=lambda record: record.key)

    def _refresh(self, op: GetOp | SearchOp, namespace: Namespace, record: v1.Record) -> None:
        if op.refresh_ttl and record.HasField("expires_at"):
            name, changes = record.key[len(_ITEMS) :], self._changes[self._owners.of(namespace)]
            changes += Change.refresh(_ITEMS + name), Change.refresh(_VECTORS + name)


def _deletion(name: bytes) -> list[v1.RecordChange]:
    return [Change.delete(_ITEMS + name), Change.delete(_VECTORS + name)]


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
