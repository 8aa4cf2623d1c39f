"""CreateFork: a new thread that shares another's first turns, and copies none."""

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.common.limits import check_name
from threadd.daemon.core import annotations, changelog, records, state, threads, times
from threadd.daemon.core.artifacts import references
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.state import trie
from threadd.daemon.core.threads import create, fields, lineage
from threadd.daemon.core.turns import append, history, prepare, truncate
from threadd.daemon.core.usage import totals
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.rows_pb2 import ThreadRow

# A fork drops these keys, since they tie a thread to the process that runs it.
RUNNER_KEYS = ("runner_id", "environment_profile", "codex_responses_window_generation")


def create_fork(call: Call, request: v1.CreateForkRequest) -> Step[v1.CreateForkResponse]:
    check_name(request.id, "id")
    fields.check(request.fields, call.limits)
    lineage.check_origin(request.mode, request.initiator)
    if request.turns and request.mode != lineage.LIVE_SNAPSHOT:
        raise InvalidInput(f"turns need the mode {lineage.LIVE_SNAPSHOT}")
    call.limits.check("max_metadata_pairs", len(request.drop_keys), "the number of drop_keys")
    for key in request.drop_keys:
        check_name(key, "a key in drop_keys")
    dropped = {*RUNNER_KEYS, *request.drop_keys}
    unsaved = prepare.prepare_turns(request.turns, call.limits)
    created = times.optional(request, "created_at")
    point = request.at if request.HasField("at") else None

    def step(txn: Writer) -> v1.CreateForkResponse:
        source = threads.load(txn, call.namespace, request.source_id, "source_id")
        at = history.length_at(txn, source, "at", point, request.at_id)
        fork = create.new_row(txn, call.namespace, request.id, created)
        _copy_fields(source, fork)
        fields.remove(fork.info, (), dropped)
        fork.dropped_keys.update(source.dropped_keys)
        fork.dropped_keys.update(dict.fromkeys(dropped, at))
        truncate.end_at(txn, fork, source.tip, at)
        fields.apply(fork.info, request.fields, call.limits)
        fork.state = trie.swap(txn, b"", state.at(txn, source, at, without=dropped))
        references.inherit(txn, source, fork)
        annotations.inherit(txn, source, fork)
        if request.with_records:
            records.copy(txn, keys.thread_owner(source.uid), keys.thread_owner(fork.uid))
        fork.info.lineage.CopyFrom(v1.Lineage(at=at, mode=request.mode))
        if request.HasField("initiator"):
            fork.info.lineage.initiator.CopyFrom(request.initiator)
        lineage.join(txn, fork, source.info)

        create.announce(txn, fork)
        change = changelog.about(source)
        change.event.forked.CopyFrom(v1.Forked(fork_id=fork.info.id, at=at))
        changelog.record(txn, change)
        append.add_turns(txn, fork, unsaved)
        create.insert(txn, fork)
        return v1.CreateForkResponse(thread=threads.describe(fork, txn.now))

    return step


def _copy_fields(source: ThreadRow, fork: ThreadRow) -> None:
    names = (*fields.SETTABLE, "first_message", "redacted_up_to")
    copied = {field.name: value for field, value in source.info.ListFields() if field.name in names}
    fork.info.MergeFrom(v1.Thread(**copied))
    fork.info.title_generated = source.info.title_generated
    fork.first_message_seq = source.first_message_seq
    for name in totals.WINDOWS:
        setattr(fork.info.usage, name, getattr(source.info.usage, name))
