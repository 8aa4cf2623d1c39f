"""Read and ReadNew: a range of turns, in pages, all from one moment in the history."""

import zlib
from collections.abc import AsyncIterator
from typing import NamedTuple

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.daemon.core import annotations, codec, paging, threads
from threadd.daemon.core.changelog import Cursor
from threadd.daemon.core.confinement import Confined
from threadd.daemon.core.store import Store
from threadd.daemon.core.turns import history
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import ThreadRow

# A page is small, so that a client can work on one while the daemon makes the next.
_PAGE_TURNS = 256


class _Moment(NamedTuple):
    """A history as it was when the read began, and the turns that are left to read."""

    uid: bytes
    tip: bytes
    revision: int
    length: int
    log_head: int
    first: int
    last: int
    # The thread's count of edits. A resumed read takes the current one.
    edits: int

    def token(self) -> str:
        return paging.make_token("r", self.uid, self.tip, *map(keys.number, self[2:-1]))


async def read(
    store: Store, namespace: str, request: v1.ReadRequest
) -> AsyncIterator[v1.ReadResponse]:
    check_view(request.view)

    def next_page(txn: Reader, moment: _Moment | None) -> tuple[v1.ReadResponse, _Moment]:
        return _page(txn, store, moment or _begin(txn, namespace, request), request.view)

    page, moment = await store.read(next_page, None)
    with store.pins.segment(moment.tip):
        yield page
        while moment.first <= moment.last:
            page, moment = await paging.read(store.engine, next_page, moment)
            yield page


async def read_new(store: Store, namespace: str, request: v1.ReadNewRequest) -> v1.ReadNewResponse:
    check_view(request.view)
    run_id, uid, segment, number, _ = paging.parse_token(request.validator, "v", 5, "validator")
    seq = keys.parse_number(number)

    def later_turns(txn: Reader) -> v1.ReadNewResponse:
        thread = threads.load(txn, namespace, request.thread_id)
        length = thread.info.turn_count
        # A pair of a segment and a seq names one turn for good, and with it all the earlier ones.
        is_prefix = (
            (run_id, uid) == (store.run_id, thread.uid)
            and (not seq or history.holds(txn, thread, segment, seq))
            and request.validator == _validator(txn, store, uid, segment, seq, thread.edits)
        )
        if not is_prefix or length - seq > _PAGE_TURNS:
            return v1.ReadNewResponse()
        page, _ = _page(txn, store, _moment_of(txn, thread, seq + 1, length), request.view)
        return v1.ReadNewResponse(page=None if page.resume_token else page)

    return await store.read(later_turns)


def _page(txn: Reader, store: Store, moment: _Moment, view: int) -> tuple[v1.ReadResponse, _Moment]:
    """The next page, and what is left to read after it."""
    page = turns_from(txn, moment.tip, moment.first, moment.last, view)
    if moment.edits and page.turns and (thread := threads.by_uid(txn, moment.uid)) is not None:
        held = history.shared_length(txn, thread, moment.tip, page.turns[-1].seq)
        annotations.attach(txn, thread, page.turns, held)
    page.head, page.turn_count = threads.head_of(moment.uid, moment.revision), moment.length
    page.cursor = Cursor(store.engine.id, moment.uid, moment.log_head).token()
    moment = moment._replace(first=moment.first + len(page.turns))
    if moment.first <= moment.last:
        page.resume_token = moment.token()
    elif moment.last == moment.length:
        page.validator = _validator(txn, store, moment.uid, moment.tip, moment.length, moment.edits)
    return page, moment


def _validator(txn: Reader, store: Store, uid: bytes, segment: bytes, seq: int, edits: int) -> str:
    """A database that fell back to a stale standby writes a seq again. The checksum reveals it."""
    checksum = zlib.crc32(txn.get(keys.turn(segment, seq)) or b"").to_bytes(4)
    version = checksum + keys.number(edits)
    return paging.make_token("v", store.run_id, uid, segment, keys.number(seq), version)


def turns_from(txn: Reader, tip: bytes, first: int, last: int, view: int) -> v1.ReadResponse:
    """One page of the turns from `first` on."""
    rows = history.serialized_page(txn, tip, first, min(last, first + _PAGE_TURNS - 1))
    return codec.decode_page(first, rows, view, txn.pace) if rows else v1.ReadResponse()


def check_view(view: int) -> None:
    if view not in v1.View.values():
        raise InvalidInput(f"view {view} is unknown; give one of {', '.join(v1.View.keys())}")


def resolve(txn: Reader, thread: ThreadRow, wanted: v1.Range, field: str) -> tuple[int, int]:
    """The seqs of a range's ends, which may be past the end of the thread."""
    if (wanted.first and wanted.first_id) or (wanted.last and wanted.last_id):
        raise InvalidInput(f"give each end of {field} as a seq or as an id, not both")
    first = history.seq_of(txn, thread, wanted.first_id) if wanted.first_id else wanted.first
    last = history.seq_of(txn, thread, wanted.last_id) if wanted.last_id else wanted.last
    return first or 1, last or thread.info.turn_count


def _begin(txn: Reader, namespace: str, request: v1.ReadRequest) -> _Moment:
    thread = threads.load(txn, namespace, request.thread_id)
    if request.resume_token:
        return _resume(txn, namespace, thread, request.resume_token)
    length = thread.info.turn_count
    first, last = resolve(txn, thread, request.range, "range")
    last = min(last, length)
    if request.HasField("last"):
        first = max(first, last - request.last + 1)
    return _moment_of(txn, thread, first, last)


def _moment_of(txn: Reader, thread: ThreadRow, first: int, last: int) -> _Moment:
    length, log_head = thread.info.turn_count, txn.log_end(thread.uid)
    txn.lock_only_keys()  # Any change to the history would also change the row, which was read.
    return _Moment(
        thread.uid, thread.tip, thread.revision, length, log_head, first, last, thread.edits
    )


def _resume(txn: Reader, namespace: str, thread: ThreadRow, token: str) -> _Moment:
    uid, tip, *numbers = paging.parse_token(token, "r", len(_Moment._fields) - 1)
    if uid != thread.uid or len(tip) != keys.ID_BYTES or any(len(n) != 8 for n in numbers):
        raise paging.foreign_token()
    moment = _Moment._make([uid, tip, *map(int.from_bytes, numbers), thread.edits])
    in_range = 1 <= moment.first <= moment.last <= moment.length < keys.TO_THE_END
    # Anyone can write a token, so a confined caller's may name only turns that the thread holds.
    if in_range and isinstance(namespace, Confined):
        in_range = history.shared_length(txn, thread, tip, moment.last) == moment.last
    if not in_range or history.load_segment(txn, tip).namespace != thread.namespace:
        raise paging.foreign_token()
    return moment
