"""Annotate: setting and deleting the annotations of one turn."""

from collections.abc import Mapping

from threadd import v1
from threadd.common.errors import InvalidInput, quoted
from threadd.common.limits import Limits, check_name
from threadd.daemon.core import annotations, changelog, threads
from threadd.daemon.core.annotations import Annotation
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.turns import history
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.rows_pb2 import ThreadRow


def annotate(call: Call, request: v1.AnnotateRequest) -> Step[v1.AnnotateResponse]:
    if not (request.turn or request.turn_id):
        raise InvalidInput("name the turn by its seq, from 1, or by its id")
    call.limits.check("max_metadata_pairs", len(request.delete_names), "the number of delete_names")
    changes: dict[str, Annotation | None] = {
        **annotations.checked(request.values, call.limits, "values")
    }
    for name in request.delete_names:
        check_name(name, "a name in delete_names")
        if name in request.values:
            raise InvalidInput(f"the name {quoted(name)} is in both values and delete_names")
        changes[name] = None

    def step(txn: Writer) -> v1.AnnotateResponse:
        thread = threads.load(txn, call.namespace, request.thread_id)
        seq = history.length_at(txn, thread, "turn", request.turn or None, request.turn_id)
        apply(txn, thread, seq, changes, call.limits)
        threads.mark_written(txn, thread)
        return v1.AnnotateResponse(seq=seq)

    return step


def apply(
    txn: Writer,
    thread: ThreadRow,
    seq: int,
    changes: Mapping[str, Annotation | None],
    limits: Limits,
) -> None:
    """Make the changes, and tell watchers. The caller saves the thread."""
    if changes:
        values = annotations.assign(txn, thread, seq, changes)
        annotations.check_size(values, limits, "the turn's annotations")
        change = changelog.about(thread)
        change.event.annotated.CopyFrom(v1.Annotated(seq=seq, names=sorted(changes)))
        changelog.record(txn, change)
