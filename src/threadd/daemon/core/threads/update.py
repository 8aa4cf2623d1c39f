"""Update: changing a thread's fields."""

from threadd import v1
from threadd.common.errors import InvalidInput, Reason, failure, quoted
from threadd.daemon.core import changelog, threads, times
from threadd.daemon.core.call import Call, Step
from threadd.daemon.core.threads import fields, lineage, relink
from threadd.daemon.core.usage import totals
from threadd.daemon.storage.engine import Writer


def update(call: Call, request: v1.UpdateRequest) -> Step[v1.UpdateResponse]:
    fields.check(request.fields, call.limits)
    totals.check(request.add_usage, "add_usage")
    totals.check(request.remove_usage, "remove_usage")
    if request.HasField("lineage"):
        lineage.check_imported(request.lineage)
    updated = times.optional(request, "updated_at")
    if request.clear_ttl and request.fields.HasField("ttl"):
        raise InvalidInput("give fields.ttl or clear_ttl, not both")

    def step(txn: Writer) -> v1.UpdateResponse:
        thread = threads.load(txn, call.namespace, request.thread_id)
        info, before, terms = thread.info, v1.Thread(), threads.term_keys(thread)
        if request.expected_version not in (0, info.version):
            raise failure(
                Reason.VERSION_MOVED,
                f"thread {quoted(info.id)} is at version {info.version},"
                f" not {request.expected_version}; get it again",
                version=str(info.version),
            )
        before.CopyFrom(info)
        fields.remove(info, request.remove_tags, request.remove_metadata)
        fields.apply(info, request.fields, call.limits)
        totals.add(info.usage, request.add_usage)
        totals.remove(info.usage, request.remove_usage)
        if request.HasField("lineage") and not info.HasField("lineage"):
            relink.give_source(txn, thread, request.lineage)
        if request.clear_ttl:
            info.ClearField("ttl")
        if updated is not None:
            times.assign(info.updated_at, updated)

        if names := _differences(before, info):
            threads.touch(txn, thread, updated)
            fields.schedule_expiry(txn, thread)
            threads.save(txn, thread)
            threads.reindex(txn, terms, threads.term_keys(thread))
            change = changelog.about(thread)
            change.event.updated.fields.extend(names)
            changelog.record(txn, change)
        else:
            threads.keep_alive(txn, thread)
        return v1.UpdateResponse(thread=threads.describe(thread, txn.now))

    return step


def _differences(before: v1.Thread, after: v1.Thread) -> list[str]:
    old, new = ({f.name: value for f, value in side.ListFields()} for side in (before, after))
    names = (field.name for field in v1.Thread.DESCRIPTOR.fields)
    return [name for name in names if old.get(name) != new.get(name)]
