"""Read: a range of turns, in pages, all from one moment in the history."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from google.protobuf.internal.containers import RepeatedCompositeFieldContainer

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.daemon.core import codec, paging, threads
from threadd.daemon.core.changelog import Cursor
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

    def token(self) -> str:
        return paging.make_token("r", self.uid, self.tip, *map(keys.number, self[2:]))


async def read(
    store: Store, namespace: str, request: v1.ReadRequest
) -> AsyncIterator[v1.ReadResponse]:
    check_view(request.view)

    def next_page(txn: Reader, moment: _Moment | None) -> tuple[v1.ReadResponse, _Moment]:
        moment = moment or _begin(txn, namespace, request)
        page = v1.ReadResponse(
            head=threads.head_of(moment.uid, moment.revision),
            turn_count=moment.length,
            cursor=Cursor(store.engine.id, moment.uid, moment.log_head).token(),
        )
        fill(txn, moment.tip, moment.first, moment.last, request.view, page.turns)
        moment = moment._replace(first=moment.first + len(page.turns))
        if moment.first <= moment.last:
            page.resume_token = moment.token()
        return page, moment

    page, moment = await store.read(next_page, None)
    with store.pins.segment(moment.tip):
        yield page
        while moment.first <= moment.last:
            page, moment = await paging.read(store.engine, next_page, moment)
            yield page


def fill(
    txn: Reader,
    tip: bytes,
    first: int,
    last: int,
    view: int,
    turns: "RepeatedCompositeFieldContainer[v1.Turn]",
) -> None:
    """Add one page of the turns from `first` on to `turns`."""
    for seq, row in history.page(txn, tip, first, min(last, first + _PAGE_TURNS - 1)):
        codec.decode_turn(seq, row, view, turns.add())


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
        return _resume(txn, thread, request.resume_token)
    length = thread.info.turn_count
    first, last = resolve(txn, thread, request.range, "range")
    last = min(last, length)
    if request.HasField("last"):
        first = max(first, last - request.last + 1)
    log_head = txn.log_end(thread.uid)
    return _Moment(thread.uid, thread.tip, thread.revision, length, log_head, first, last)


def _resume(txn: Reader, thread: ThreadRow, token: str) -> _Moment:
    uid, tip, *numbers = paging.parse_token(token, "r", len(_Moment._fields))
    if uid != thread.uid or len(tip) != keys.ID_BYTES or any(len(n) != 8 for n in numbers):
        raise paging.foreign_token()
    moment = _Moment(uid, tip, *map(int.from_bytes, numbers))
    in_range = 1 <= moment.first <= moment.last <= moment.length < keys.TO_THE_END
    if not in_range or history.load_segment(txn, tip).namespace != thread.namespace:
        raise paging.foreign_token()
    return moment
