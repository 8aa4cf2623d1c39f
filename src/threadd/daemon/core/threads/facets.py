"""The distinct values of the fields that List can match, each found by one seek in an index."""

from collections.abc import AsyncIterator, Sequence

from threadd import v1
from threadd.daemon.core import confinement, paging, threads
from threadd.daemon.core.confinement import Confined
from threadd.daemon.core.store import Store
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader

_MOST_VALUES = 200
_FACETS = {"provider": keys.PROVIDER, "app": keys.APP, "user": keys.USER, "tags": keys.TAG}


async def cwds(store: Store, namespace: str) -> list[str]:
    return sorted([cwd async for cwd in _values(store, namespace, "cwd", keys.CWD)])


async def sampled(store: Store, namespace: str) -> list[v1.Facet]:
    facets = [v1.Facet(field=field) for field in _FACETS]
    for facet in facets:
        async for value in _values(store, namespace, facet.field, _FACETS[facet.field]):
            if len(facet.values) == _MOST_VALUES:
                facet.incomplete = True
                break
            facet.values.append(value)
        facet.values.sort()
    return facets


def _values(store: Store, namespace: str, field: str, index: bytes) -> AsyncIterator[str]:
    def value_of(txn: Reader, rest: bytes, _: bytes) -> tuple[bytes, str]:
        """The index has only a digest, so read the value from the first thread that has it."""
        if (thread := threads.if_sound(txn, keys.trailing_id(rest))) is None:
            return rest, ""
        digest = keys.leading_id(rest)
        held = _held(thread.info, field)
        return digest, next((value for value in held if keys.digest(value) == digest), "")

    if isinstance(namespace, Confined):
        return _values_in_reach(store, namespace, field)
    groups = paging.scan_groups(store.engine, keys.term(namespace, index), value_of)
    return (value async for value in groups if value)


async def _values_in_reach(store: Store, confined: Confined, field: str) -> AsyncIterator[str]:
    """The indexes mix all users, so this reads each thread that is in reach."""

    def held(txn: Reader, uid: bytes) -> Sequence[str]:
        row = threads.if_sound(txn, uid)
        return _held(row.info, field) if row and confinement.reaches(confined, row.info) else ()

    if confined.thread_uid:
        uids = [bytes.fromhex(confined.thread_uid)]
    else:
        pages = paging.scan(store.engine, confined.user_index)
        uids = [keys.trailing_id(place) async for page in pages for place, _ in page]
    for value in set[str]().union(*await paging.read_each(store.engine, held, uids)) - {""}:
        yield value


def _held(thread: v1.Thread, field: str) -> Sequence[str]:
    return thread.tags if field == "tags" else [getattr(thread, field)]
