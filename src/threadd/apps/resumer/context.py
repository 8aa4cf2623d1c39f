"""The request from which a new session is written."""

from collections.abc import Sequence
from datetime import timedelta

import threadd
from threadd import v1
from threadd.apps.exporter.source import Source
from threadd.apps.resumer import codex_bases
from threadd.common import jsontext
from threadd.common.errors import NotFound, quoted
from threadd.formats.messages.fields import Json

# The keys under which the two writers' formats have their messages.
MESSAGE_KEYS = ("messages", "input")
# A fork that is made only to be read expires by itself, in case this process is killed first.
_SCRATCH_TTL = timedelta(minutes=10)


def request(db: "threadd.Client", source: Source, format: str, at: int | str | None) -> Json:
    """What a model would be sent after the turn `at`, with rewinds and summaries honoured."""
    whole, length = _own(db, source.thread, format, at)
    seen = {source.thread.id}
    while codex_bases.needs_source(turns := source.turns[:length]):
        found = _forked_from(db, source, turns)
        if found is None or found[0].thread.id in seen:
            source.warn(f"the turns that {quoted(source.thread.id)} starts with are not stored")
            break
        source, length = found
        seen.add(source.thread.id)
        start, _ = _own(db, source.thread, format, length)
        whole = start | {key: start[key] + whole[key] for key in MESSAGE_KEYS if key in whole}
    return whole


def _forked_from(
    db: "threadd.Client", fork: Source, turns: Sequence[v1.Turn]
) -> tuple[Source, int] | None:
    """The thread into which a Codex fork points, and how many of its turns the fork has."""
    source_id = next(codex_bases.bases(turns)).get("thread_id")
    # A fork that was made here has the pointer too, but its own source in its lineage.
    ids = [fork.thread.lineage.source_id] if fork.is_original else []
    for id in filter(None, [*ids, source_id if isinstance(source_id, str) else ""]):
        try:
            source = Source(db, db.call(v1.GetRequest(thread_id=id)).thread, fork.warn)
        except NotFound:
            continue
        if length := codex_bases.last_shared(turns, source.turns):
            return source, length
    return None


def _own(
    db: "threadd.Client", thread: v1.Thread, format: str, at: int | str | None
) -> tuple[Json, int]:
    """The context of the thread's turns up to `at`, and their number."""
    if at is None:
        reply = db.call(v1.ContextRequest(thread_id=thread.id, format=format))
        return jsontext.loads(reply.request, "the context"), thread.turn_count
    fork = v1.CreateForkRequest(source_id=thread.id)
    fork.fields.ttl.FromTimedelta(_SCRATCH_TTL)
    setattr(fork, "at" if isinstance(at, int) else "at_id", at)
    scratch = db.call(fork).thread
    try:
        return _own(db, scratch, format, None)
    finally:
        db.call(v1.DeleteRequest(thread_id=scratch.id))
