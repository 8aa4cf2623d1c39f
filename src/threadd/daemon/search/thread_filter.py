"""The threads that a search's filter lets through."""

from dataclasses import dataclass, field

from threadd import v1
from threadd.daemon.core import paging, threads
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import filters
from threadd.daemon.search.text.index import family_of
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader

# A filter with more terms than this divides that many scans' steps among them.
_FULL_SCANS = 4


@dataclass
class _Scan:
    """A scan of an index whose keys end in uids. `low` advances as they are listed."""

    prefix: bytes
    low: bytes
    high: bytes | None
    uids: list[bytes] = field(default_factory=list)


class ThreadFilter:
    """A search can test each match against the filter, or list the filter's threads first.

    Which is quicker is not known beforehand, so the two alternate until one of them finishes.
    """

    def __init__(
        self, store: Store, namespace: str, wanted: v1.Filter, *, list_unfiltered: bool = False
    ) -> None:
        """An empty filter rules out nothing, so its threads are listed only on request."""
        self._store = store
        matcher = filters.Matcher(namespace, wanted, store.limits)
        self.passes = matcher.passes
        is_listed = list_unfiltered or wanted.ListFields()
        self._scans = _scans(namespace, wanted, matcher.terms) if is_listed else []
        # The sizes of all the threads that pass, by uid, and their families, once they are known.
        self.message_counts: dict[bytes, int] | None = None
        self.families: set[int] | None = None

    async def list_more(self, steps: int) -> None:
        """Advance each scan. Each covers all threads that pass, so one that finishes is enough."""
        steps = min(steps, 1 + steps * _FULL_SCANS // max(len(self._scans), 1))
        engine, most = self._store.engine, min(steps, paging.PAGE_ITEMS)
        for scan in self._scans:
            enough = len(scan.uids) + steps
            async for page in paging.scan(engine, scan.prefix, scan.low, scan.high, most):
                scan.uids += (keys.trailing_id(rest) for rest, _ in page)
                scan.low = keys.after(page[-1][0])
                if len(scan.uids) >= enough:
                    break
            else:
                listed = await paging.read_each(engine, self._if_passing, scan.uids)
                passing = [one for one in listed if one]
                self.message_counts = {uid: count for uid, _, count in passing}
                # Until its first turn, a thread's family is its uid, and its title may still be
                # indexed so.
                self.families = {family_of(id) for uid, root, _ in passing for id in (uid, root)}
                self._scans = []
                return

    def _if_passing(self, txn: Reader, uid: bytes) -> tuple[bytes, bytes, int] | None:
        """The thread's uid, the root of its family, and its number of messages."""
        row = threads.if_sound(txn, uid)
        if row is None or not self.passes(txn, row):
            return None
        return uid, row.root or uid, row.info.message_count


def _scans(namespace: str, wanted: v1.Filter, terms: list[bytes]) -> list[_Scan]:
    created, updated = (_bounds(wanted, name) for name in ("created", "updated"))
    prefixes = terms or [keys.order(namespace, keys.BY_CREATED)]
    scans = [_Scan(prefix, *created) for prefix in prefixes]
    if any(updated):
        scans.append(_Scan(keys.order(namespace, keys.BY_UPDATED), *updated))
    return scans


def _bounds(wanted: v1.Filter, name: str) -> tuple[bytes, bytes | None]:
    low, high = filters.time_range(wanted, name)
    return b"" if low is None else keys.rank(low), None if high is None else keys.rank(high)
