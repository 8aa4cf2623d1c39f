"""Truncate: taking turns off the end of a history."""

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.daemon import heap
from threadd.daemon.core import annotations, changelog, codec, owners, state, threads
from threadd.daemon.core.artifacts import references
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.state import trie
from threadd.daemon.core.threads import fields, leases, tombstones
from threadd.daemon.core.turns import history, segments
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.rows_pb2 import ThreadRow


def truncate(call: Call, request: v1.TruncateRequest) -> Step[v1.TruncateResponse]:
    if request.HasField("keep") + request.HasField("pop") + bool(request.keep_id) != 1:
        raise InvalidInput("give exactly one of keep, keep_id and pop")
    keep = request.keep if request.HasField("keep") else None

    def step(txn: Writer) -> v1.TruncateResponse:
        thread = threads.load(txn, call.namespace, request.thread_id)
        leases.check_fence(thread, request.lease_token, txn.now)
        threads.check_head(thread, request.expected_head)
        before = thread.info.turn_count
        length = max(0, history.length_at(txn, thread, "keep", keep, request.keep_id) - request.pop)
        response = v1.TruncateResponse(removed_count=before - length, turn_count=length)
        if request.return_removed:
            size = 0
            for seq, row in history.rows(txn, thread.tip, length + 1, before):
                size += codec.size(row)
                call.limits.check("max_request_bytes", size, "the reply with return_removed")
                codec.decode_turn(seq, row, into=response.removed.add(), pace=txn.pace)
            heap.warm(size, txn.pace)
            for seq, values in annotations.each(txn, thread, length + 1, before):
                response.removed[seq - length - 1].annotations.update(values)
        if length < before:
            tombstones.mark_turns(txn, thread, length + 1)
            cut(txn, thread, length, request.rewind_state)
            threads.touch(txn, thread)
            threads.save(txn, thread)
        else:
            threads.keep_alive(txn, thread)
        response.head, response.version = threads.head(thread), thread.info.version
        return response

    return step


def cut(txn: Writer, thread: ThreadRow, length: int, rewind_state: bool) -> None:
    """Shorten the history to `length`, if it is longer. The caller saves the thread."""
    if length >= thread.info.turn_count:
        return
    change = changelog.about(thread)
    change.event.truncated.range.first = length + 1
    change.event.truncated.range.last = thread.info.turn_count
    changelog.record(txn, change)
    if rewind_state:
        earlier = state.at(txn, thread, length)
        changed_keys = trie.differing_keys(txn, thread.state, earlier)
        thread.state = trie.swap(txn, thread.state, earlier)
        state.report(txn, owners.of_thread(thread), changed_keys)
    annotations.drop_after(txn, thread, length)
    end_at(txn, thread, thread.tip, length)
    references.follow_truncation(txn, thread)
    if not length:
        thread.info.unanswered = False
        threads.update_waiting(txn, thread)
    thread.revision += 1


def end_at(txn: Writer, thread: ThreadRow, tip: bytes, length: int) -> None:
    """Give the thread the first `length` turns of a history, and drop what came from later ones."""
    segments.end_at(txn, thread, tip, length)
    if thread.first_message_seq > length:
        fields.set_first_message(thread, 0, "")
    if thread.info.redacted_up_to > length:
        thread.info.redacted_up_to = length
    for key, upto in list(thread.dropped_keys.items()):
        thread.dropped_keys[key] = min(upto, length)
