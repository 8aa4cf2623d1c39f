"""Enqueue, ReadInbox and Accept."""

from collections.abc import AsyncIterator
from dataclasses import replace

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.common.limits import Limits
from threadd.daemon.core import codec, inbox, integrity, paging, threads
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import leases
from threadd.daemon.core.turns import append, history, prepare
from threadd.daemon.core.turns.prepare import PreparedTurn
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer
from threadd.daemon.storage.rows_pb2 import ThreadRow, TurnRow

_LOST = v1.Turn(role="event", parts=[v1.Part(text="A turn was damaged in the inbox, and is lost.")])


def enqueue(call: Call, request: v1.EnqueueRequest) -> Step[v1.EnqueueResponse]:
    prepared = [
        checked(turn, call.limits, f"turns[{index}]") for index, turn in enumerate(request.turns)
    ]

    def step(txn: Writer) -> v1.EnqueueResponse:
        thread = threads.load(txn, call.namespace, request.thread_id)
        added = inbox.add(txn, thread, prepared, call.limits, request.skip_reused_ids)
        threads.mark_written(txn, thread)
        return v1.EnqueueResponse(added=added, inbox_count=thread.info.inbox_count)

    return step


def checked(turn: v1.Turn, limits: Limits, at: str) -> PreparedTurn:
    prepared = prepare.prepare_turn(turn, limits, at)
    if prepared.replaces is not None or prepared.annotations:
        raise InvalidInput(f"{at} has replaces or annotations, which need a place in the history")
    return prepared


async def read_inbox(
    store: Store, namespace: str, request: v1.ReadInboxRequest
) -> AsyncIterator[v1.ReadInboxResponse]:
    def next_page(txn: Reader, token: str) -> v1.ReadInboxResponse:
        uid, first = threads.load(txn, namespace, request.thread_id).uid, b""
        if token:
            token_for, first = paging.parse_token(token, "b", 2)
            if token_for != uid:
                raise paging.foreign_token()
        page = v1.ReadInboxResponse()
        if following := inbox.page(txn, page.turns, uid, keys.parse_number(first)):
            page.resume_token = paging.make_token("b", uid, keys.number(following))
        return page

    yield (page := await store.read(next_page, request.resume_token))
    while page.resume_token:
        yield (page := await paging.read(store.engine, next_page, page.resume_token))


def accept(call: Call, request: v1.AcceptRequest) -> Step[v1.AcceptResponse]:
    def step(txn: Writer) -> v1.AcceptResponse:
        thread = threads.load(txn, call.namespace, request.thread_id)
        leases.check_fence(thread, request.lease_token, txn.now)
        info, response = thread.info, v1.AcceptResponse()
        before, ranks = info.turn_count, threads.ranks(info)
        turns = [_acceptable(txn, thread, value) for _, value in inbox.stored(txn, thread.uid)]
        # The history takes up the turns' artifacts before the inbox lets go of them.
        is_due = info.unanswered
        seqs = append.add_turns(txn, thread, turns, accepted=True)
        for turn in (turn for turn, seq in zip(turns, seqs, strict=True) if seq > before):
            is_due = turn.role in ("user", "tool") or (is_due and not turn.ends_reply)
        inbox.clear(txn, thread, is_logged=info.turn_count > before)
        if request.lease_token:
            thread.lease.accepted = True
        # Without a lease, no one's death could be noticed, so nothing is kept as unanswered.
        response.unanswered, info.unanswered = is_due, is_due and bool(request.lease_token)
        threads.update_waiting(txn, thread)
        if info.turn_count > before:
            response.range.first, response.range.last = before + 1, info.turn_count
            threads.touch(txn, thread)
            threads.save(txn, thread, ranks)
        else:
            threads.keep_alive(txn, thread)
        response.head = threads.head(thread)
        return response

    return step


def _acceptable(txn: Reader, thread: ThreadRow, value: bytes) -> PreparedTurn:
    """A turn that could not enter the history would block all those behind it, so it is mended."""
    row = integrity.unless_damaged(integrity.parse, TurnRow, value)
    if row is None or (turn := integrity.unless_damaged(prepare.from_stored, txn, row)) is None:
        return prepare.prepare_turn(_LOST, Limits(), "")
    if turn.id:
        earlier = history.find_indexed(txn, thread, keys.turn_id(thread.root, row.id_hash))
        if earlier and prepare.differ(earlier[1], turn.digest):  # An Append took its id.
            content = v1.Turn.FromString(codec.decode(row, txn.pace))
            content.ClearField("id")
            frame = codec.encode(content.SerializeToString(deterministic=True))
            return replace(turn, frame=frame, id="", digest=b"")
    return turn
