"""The part of Load that makes a thread: its fields, its shared turns and its place in a family."""

import re
from functools import cache, partial

from threadd import v1
from threadd.common.errors import InvalidInput, Reason, failure, quoted
from threadd.common.limits import Limits, check_name
from threadd.daemon.core import changelog, threads, times
from threadd.daemon.core.call import Call
from threadd.daemon.core.threads import create, fields, leases, relink
from threadd.daemon.core.threads.lineage import check_imported, relative
from threadd.daemon.core.turns import history, truncate
from threadd.daemon.core.usage import totals
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer
from threadd.daemon.storage.rows_pb2 import AncestorRow, ThreadRow

_UID = re.compile(f"[0-9a-f]{{{2 * keys.ID_BYTES}}}")


def check(archived: v1.ArchivedThread, limits: Limits) -> None:
    info = archived.thread
    if not (info.id and info.uid):
        raise InvalidInput("the archived thread needs an id and a uid")
    check_name(info.id, "thread.id")
    check_uid(info.uid, "thread.uid")
    fields.check(_fields(info), limits)
    totals.check(info.usage, "thread.usage")
    times.checked(info.created_at, "thread.created_at")
    times.checked(info.updated_at, "thread.updated_at")
    for key in archived.dropped_keys:
        check_name(key, "a key in dropped_keys")
    members: list[v1.Thread | v1.Relative] = [info, *archived.ancestors]
    for lineage in (member.lineage for member in members if member.HasField("lineage")):
        check_imported(lineage)
        for uid in (lineage.source_uid, lineage.root_uid):
            check_uid(uid or "none", "a uid in a lineage")


def check_uid(uid: str, subject: str) -> None:
    if uid and not _UID.fullmatch(uid):
        raise InvalidInput(f"{subject} is {quoted(uid)}, which no store gave out")


def local_uid(txn: Reader, namespace: str, uid: str) -> str:
    """The uid itself if this store knows it, or else a stand-in that is always the same for it."""
    given = bytes.fromhex(uid)
    if relative(txn, namespace, given) is not None:
        return uid
    return keys.derived_id(given, namespace).hex()


def begin(txn: Writer, call: Call, request: v1.LoadRequest) -> ThreadRow:
    """Make or find the thread, and set its fields. The caller must `finish` it."""
    archived = request.thread
    if request.expected_head:
        thread = _untouched(txn, call.namespace, archived.thread.id, request.expected_head)
    else:
        thread = _new(txn, call.namespace, request)
    info, terms = thread.info, threads.term_keys(thread)
    for name in fields.SETTABLE:
        info.ClearField(name)
    fields.apply(info, _fields(archived.thread), call.limits)
    threads.reindex(txn, terms, threads.term_keys(thread))
    if request.expected_head:
        change = changelog.about(thread)
        change.event.updated.fields.extend(fields.SETTABLE)
        changelog.record(txn, change)
    else:
        create.announce(txn, thread)
    return thread


def finish(txn: Writer, thread: ThreadRow, archived: v1.ArchivedThread) -> None:
    thread.info.usage.CopyFrom(archived.thread.usage)
    if archived.thread.HasField("redacted_up_to"):
        thread.info.redacted_up_to = min(archived.thread.redacted_up_to, thread.info.turn_count)
    thread.info.unanswered = archived.thread.unanswered
    threads.update_waiting(txn, thread)
    thread.dropped_keys.clear()
    for key, upto in archived.dropped_keys.items():
        thread.dropped_keys[key] = min(upto, thread.info.turn_count)
    create.insert(txn, thread, times.nanos(archived.thread.updated_at))
    thread.loaded = thread.touched
    threads.save(txn, thread)


def _fields(info: v1.Thread) -> v1.ThreadFields:
    given = {
        field.name: value for field, value in info.ListFields() if field.name in fields.SETTABLE
    }
    given["title"] = "" if info.title_generated else info.title
    return v1.ThreadFields(**given)


def _untouched(txn: Reader, namespace: str, thread_id: str, head: str) -> ThreadRow:
    thread = threads.load(txn, namespace, thread_id)
    threads.check_head(thread, head)
    if thread.loaded != thread.touched:
        raise failure(
            Reason.VERSION_MOVED,
            f"thread {quoted(thread_id)} was written here, so loading could lose something;"
            " load it under another id",
        )
    leases.check_fence(thread, "", txn.now)
    return thread


def _new(txn: Writer, namespace: str, request: v1.LoadRequest) -> ThreadRow:
    archived, info = request.thread, request.thread.thread
    # The new uid keeps the old one's time, because that orders a source before its forks.
    born = min(keys.parse_number(bytes.fromhex(info.uid)), txn.now)
    thread = create.new_row(txn, namespace, info.id, times.nanos(info.created_at), born)
    if archived.shared:
        holder = threads.load(txn, namespace, archived.shared_with, "shared_with")
        threads.check_head(holder, request.shared_head)
        length = history.length_at(txn, holder, "shared", archived.shared, "")
        fields.set_first_message(thread, holder.first_message_seq, holder.info.first_message)
        truncate.end_at(txn, thread, holder.tip, length)
    if info.HasField("lineage"):
        thread.info.lineage.CopyFrom(info.lineage)
        _join(txn, thread, {each.uid: each for each in archived.ancestors})
    # A source that was imported after its forks also comes after them in an archive.
    relink.take_forks(txn, thread, keys.derived_id(bytes.fromhex(info.uid), namespace))
    return thread


def _join(txn: Writer, thread: ThreadRow, ancestors: dict[str, v1.Relative]) -> None:
    """List the thread among its source's forks, with a marker for each ancestor that is absent."""
    namespace, markers = thread.namespace, {}
    uid, lineage = thread.uid, thread.info.lineage
    local = cache(partial(local_uid, txn, namespace))
    while archived_uid := lineage.source_uid:
        lineage.source_uid, lineage.root_uid = local(archived_uid), local(lineage.root_uid)
        source = bytes.fromhex(lineage.source_uid)
        if source in markers:
            raise InvalidInput("the thread's ancestors form a circle")
        txn.put(keys.fork(source, uid), b"")
        if known := relative(txn, namespace, source):
            lineage.source_id = known.id
            break
        marker = markers[source] = AncestorRow(id=lineage.source_id, namespace=namespace)
        if archived_uid in ancestors and ancestors[archived_uid].HasField("lineage"):
            marker.lineage.CopyFrom(ancestors[archived_uid].lineage)
        uid, lineage = source, marker.lineage
    for uid, marker in markers.items():
        txn.put(keys.ancestor(uid), marker.SerializeToString())
