"""ListNamespaces and ListScopes. Neither has a table, so both are derived from what is held."""

from collections.abc import AsyncIterator

from threadd import v1
from threadd.common.limits import check_name
from threadd.daemon.core import paging, threads, tokens
from threadd.daemon.core.archive import dump_pages
from threadd.daemon.core.store import Store
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Engine, Reader

# What is counted by its keys alone, and the prefixes in which a namespace's digest comes next.
_COUNTED = {
    "state_keys": [keys.shared_state(kind) for kind in keys.SHARED_OWNERS],
    "records": [keys.record(kind) for kind in keys.SHARED_OWNERS],
    "artifacts": [keys.ARTIFACT],
}


async def list_namespaces(
    store: Store, namespace: str, request: v1.ListNamespacesRequest
) -> AsyncIterator[v1.ListNamespacesResponse]:
    """Each namespace has a page of its own, since counting a large one takes a while."""
    store.limits.check("max_metadata_pairs", len(request.names), "the number of names")
    for name in request.names:
        check_name(name, "a name in names")
    names = {keys.space(name): name for name in request.names}
    if not (names := names or await _in_use(store.engine, namespace)):
        yield v1.ListNamespacesResponse()
    for space in sorted(names, key=lambda space: (not names[space], names[space])):
        counted = await _count(store.engine, space, names[space])
        yield v1.ListNamespacesResponse(namespaces=[counted])


async def list_scopes(
    store: Store, namespace: str, request: v1.ListScopesRequest
) -> AsyncIterator[v1.ListScopesResponse]:
    found, _ = await dump_pages.shared_owners(store, namespace)
    scopes = {owner.key: owner.scope for owner in found if owner.names is not None}
    for page in list(paging.split(list(scopes.values()), v1.Scope.ByteSize)) or [[]]:
        yield v1.ListScopesResponse(scopes=page)


async def _in_use(engine: Engine, callers: str) -> dict[bytes, str]:
    """The name of each namespace that holds something, by its digest. It is empty if unknown."""

    def space_of(txn: Reader, rest: bytes, value: bytes) -> tuple[bytes, bytes]:
        return keys.leading_id(rest), keys.leading_id(rest)

    spaces: set[bytes] = set()
    for prefix in (keys.THREAD_ID, *(prefix for each in _COUNTED.values() for prefix in each)):
        spaces.update([space async for space in paging.scan_groups(engine, prefix, space_of)])
    known = {"default", callers, *await engine.read(_named_by_tokens)}
    names = {keys.space(name): name for name in known}
    return {
        space: names.get(space) or await paging.read(engine, _named_by_threads, space)
        for space in spaces
    }


def _named_by_tokens(txn: Reader) -> list[str]:
    return [name for stored in tokens.named(txn) for name in stored.token.namespaces]


def _named_by_threads(txn: Reader, space: bytes) -> str:
    rows = (threads.if_sound(txn, uid) for _, uid in txn.scan(keys.THREAD_ID + space))
    return next((row.namespace for row in rows if row), "")


async def _count(engine: Engine, space: bytes, name: str) -> v1.Namespace:
    counted, users = v1.Namespace(name=name), set[str]()
    async for page in paging.scan(engine, keys.THREAD_ID + space):
        rows = await paging.read_each(engine, threads.if_sound, [uid for _, uid in page])
        for row in filter(None, rows):
            counted.threads += 1
            counted.turns += row.info.turn_count
            users.add(row.info.user)
    counted.users = len(users - {""})
    for field, prefixes in _COUNTED.items():
        pages = [len(page) for each in prefixes async for page in paging.scan(engine, each + space)]
        setattr(counted, field, sum(pages))
    return counted
