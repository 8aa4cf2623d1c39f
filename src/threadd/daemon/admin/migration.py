"""Brings rows of format 1 up to date, in a store of any kind or from a restored backup.

The rows themselves show what is left to do, and each slice is one transaction. So a migration
goes on after a crash or a full disk, and several daemons may run it on one database at once.
"""

import logging
import time
from contextlib import suppress

from threadd.common.errors import Error, Reason, failure
from threadd.daemon.core import integrity, paging
from threadd.daemon.core.turns import history
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import FORMAT_VERSION, Engine, Pair, Reader, Writer, any_under
from threadd.daemon.storage.rows_pb2 import TurnRow

log = logging.getLogger(__name__)

_MOVED = (keys.OLD_REPLY, keys.OLD_TURN_ID, keys.OLD_TURN_ARTIFACT)
_SEALED = (keys.THREAD, keys.SHARED_STATE)


async def migrate(engine: Engine) -> None:
    """Call this before anything else uses the store. With nothing to do, it writes nothing."""
    if not await engine.read(_has_work):
        return
    log.info("upgrading the store's rows to format %d", FORMAT_VERSION)
    began = time.monotonic()
    try:
        for table in _MOVED:
            low = b""
            while low := await engine.write(_move_some, table, low):
                crash_point("while_migrating")
        # No row shows whether this is done, so it comes before the sealing of the threads.
        if await engine.read(_has_unsealed, keys.THREAD):
            async for page in paging.scan(engine, keys.TURN):
                if places := [place for place, value in page if _is_summary(value)]:
                    await engine.write(_index_summaries, places)
        for table in _SEALED:
            high = None
            while high := await engine.write(_seal_some, table, high):
                crash_point("while_migrating")
    except Error as error:
        if error.reason != Reason.DISK_FULL:
            raise
        raise failure(
            Reason.DISK_FULL,
            f"the disk filled while the store was being upgraded to format {FORMAT_VERSION}."
            " Nothing is lost: make room on the store's disk and start again, and the upgrade"
            " will go on from here",
        ) from None
    log.info("upgraded the store's rows in %.1f s", time.monotonic() - began)


def _has_work(txn: Reader) -> bool:
    return any(any_under(txn, table) for table in _MOVED) or any(
        _has_unsealed(txn, table) for table in _SEALED
    )


def _has_unsealed(txn: Reader, table: bytes) -> bool:
    """Rows are sealed from the last to the first, so the first that is not damaged tells."""
    markers = (value[:1] for _, value in txn.scan(table))
    known = (marker for marker in markers if marker in (integrity.SEALED, integrity.UNSEALED))
    return next(known, None) == integrity.UNSEALED


def _move_some(txn: Writer, table: bytes, low: bytes) -> bytes:
    """Move a page of rows to their new keys, and return the next `low` if any are left."""
    page, following = paging.first_page(txn.scan(table, low), _size)
    for rest, value in page:
        txn.delete(table + rest)
        txn.put(keys.upgraded(table + rest), value)
    return following[0] if following else b""


def _is_summary(value: bytes) -> bool:
    with suppress(Error):  # A damaged row is left for `verify` to report.
        return bool(integrity.parse(TurnRow, value).replaces_last)
    return False


def _index_summaries(txn: Writer, places: list[bytes]) -> None:
    for place in places:
        segment, seq = keys.parse_turn(place)
        with suppress(Error):  # The segment is damaged, or another daemon has freed the turn.
            root = history.load_segment(txn, segment).root
            row = history.load_turn(txn, segment, seq)
            row.is_indexed_summary = True
            txn.put(keys.turn(segment, seq), row.SerializeToString())
            txn.put(keys.turn_summary(root, place), b"")


def _seal_some(txn: Writer, table: bytes, high: bytes | None) -> bytes | None:
    """Seal a page of the rows below `high`, and return the next `high` if any are left."""
    if not _has_unsealed(txn, table):
        return None
    pairs = txn.scan(table, high=high, reverse=True)
    unsealed = (pair for pair in pairs if pair[1].startswith(integrity.UNSEALED))
    page, following = paging.first_page(unsealed, _size)
    for rest, value in page:
        txn.put(table + rest, integrity.seal(table + rest, value))
    return page[-1][0] if following else None


def _size(pair: Pair) -> int:
    return len(pair[1])
