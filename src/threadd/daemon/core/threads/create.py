"""Create, Get and GetBy, which make a thread or find one."""

import uuid

from threadd import v1
from threadd.common.errors import Error, Reason, failure, quoted
from threadd.common.limits import check_name
from threadd.daemon.core import changelog, owners, state, threads, times
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.confinement import Confined
from threadd.daemon.core.threads import fields, lineage, relink
from threadd.daemon.core.usage import totals
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, Writer, first
from threadd.daemon.storage.rows_pb2 import ThreadRow


def create(call: Call, request: v1.CreateRequest) -> Step[v1.CreateResponse]:
    check_name(request.id, "id")
    fields.check(request.fields, call.limits)
    totals.check(request.usage, "usage")
    values = state.checked(request.state, call.limits, "state")
    created, updated = times.optional(request, "created_at"), times.optional(request, "updated_at")
    if request.HasField("lineage"):
        lineage.check_imported(request.lineage)

    def step(txn: Writer) -> v1.CreateResponse:
        if request.exist_ok and (found := threads.find(txn, call.namespace, request.id)):
            return v1.CreateResponse(thread=threads.describe(found, txn.now))
        thread = new_row(txn, call.namespace, request.id, created)
        fields.apply(thread.info, request.fields, call.limits)
        totals.add(thread.info.usage, request.usage)
        if request.HasField("lineage"):
            lineage.adopt(txn, thread, request.lineage)
        if created is not None:
            relink.take_forks(txn, thread, lineage.stand_in(call.namespace, thread.info.id))
        announce(txn, thread)
        if values:
            owner = owners.of_thread(thread)
            state.report(txn, owner, state.apply(txn, owner, values))
        insert(txn, thread, updated)
        return v1.CreateResponse(thread=threads.describe(thread, txn.now), created=True)

    return step


def get(txn: Reader, call: Call, request: v1.GetRequest) -> v1.GetResponse:
    thread = threads.load_by_id_or_fingerprint(txn, call.namespace, request.thread_id)
    return v1.GetResponse(thread=threads.describe(thread, txn.now))


def look_up(txn: Reader, call: Call, request: v1.GetByRequest) -> v1.GetByResponse:
    """GetBy without `create`."""
    fields.check_metadata({request.key: ""}, call.limits, "the pair")
    if (thread := _oldest_with(txn, call.namespace, request)) is None:
        raise _no_such_pair(request)
    return v1.GetByResponse(thread=threads.describe(thread, txn.now))


def get_by(call: Call, request: v1.GetByRequest) -> Step[v1.GetByResponse]:
    wanted = v1.ThreadFields()
    wanted.CopyFrom(request.fields)
    wanted.metadata[request.key] = request.value
    fields.check(wanted, call.limits)

    def step(txn: Writer) -> v1.GetByResponse:
        if not request.create or _oldest_with(txn, call.namespace, request):
            return look_up(txn, call, request)
        thread = new_row(txn, call.namespace, "")
        fields.apply(thread.info, wanted, call.limits)
        announce(txn, thread)
        insert(txn, thread)
        return v1.GetByResponse(thread=threads.describe(thread, txn.now), created=True)

    return step


def new_row(
    txn: Writer, namespace: str, thread_id: str, created: int | None = None, born: int = 0
) -> ThreadRow:
    """A row for a free id. The caller fills it in, then must `announce` and `insert` it.

    `born` is the time to put in the uid of a thread that was first made in another store.
    """
    thread_id = thread_id or str(uuid.uuid4())
    id_digest = keys.digest(thread_id)
    if txn.get(keys.thread_id(namespace, id_digest)) is not None:
        raise failure(
            Reason.THREAD_EXISTS, f"thread {quoted(thread_id)} exists already; give another id"
        )
    thread = ThreadRow(uid=keys.new_id(born or txn.now), namespace=namespace)
    info = thread.info
    info.id, info.uid, info.title_generated = thread_id, thread.uid.hex(), True
    info.fingerprint = id_digest[: threads.FINGERPRINT_BYTES].hex()
    info.usage.SetInParent()
    times.assign(info.created_at, txn.now if created is None else created)
    return thread


def announce(txn: Writer, thread: ThreadRow) -> None:
    change = changelog.about(thread)
    change.event.created.SetInParent()
    changelog.record(txn, change)


def insert(txn: Writer, thread: ThreadRow, updated: int | None = None) -> None:
    threads.touch(txn, thread, times.nanos(thread.info.created_at) if updated is None else updated)
    fields.schedule_expiry(txn, thread)
    threads.save(txn, thread)
    threads.reindex(txn, set(), threads.term_keys(thread))


def _oldest_with(txn: Reader, namespace: str, request: v1.GetByRequest) -> ThreadRow | None:
    with_pair = keys.metadata_term(namespace, request.key, request.value)
    if isinstance(namespace, Confined):
        # A user has few threads, while any number of others may have the pair.
        own = txn.prefetch(txn.scan(namespace.user_index), lambda t, it: t.get(with_pair + it[0]))
        oldest = next((entry for entry in own if txn.get(with_pair + entry[0]) is not None), None)
    else:
        oldest = first(txn.scan(with_pair))
    return None if oldest is None else threads.indexed(txn, oldest[0])


def _no_such_pair(request: v1.GetByRequest) -> Error:
    return failure(
        Reason.THREAD_NOT_FOUND,
        f"no thread has the metadata {quoted(request.key)} = {quoted(request.value)}",
    )
