"""The request from which a new session is written."""

from datetime import timedelta

import threadd
from threadd import v1
from threadd.common import jsontext
from threadd.formats.files.settings import STATE_KEY
from threadd.formats.messages.fields import Json

# A fork that is made only to be read expires by itself, in case this process is killed first.
_SCRATCH_TTL = timedelta(minutes=10)


def request(db: "threadd.Client", thread_id: str, format: str, at: int | str | None) -> Json:
    """What a model would be sent after the turn `at`, with rewinds and summaries honoured."""
    if at is None:
        reply = db.call(v1.ContextRequest(thread_id=thread_id, format=format))
        fields: Json = jsontext.loads(reply.request, "the context")
        return fields
    # Without the importer's state, deleting the fork leaves no tombstone.
    fork = v1.CreateForkRequest(source_id=thread_id, drop_keys=[STATE_KEY])
    fork.fields.ttl.FromTimedelta(_SCRATCH_TTL)
    setattr(fork, "at" if isinstance(at, int) else "at_id", at)
    scratch = db.call(fork).thread.id
    try:
        return request(db, scratch, format, None)
    finally:
        db.call(v1.DeleteRequest(thread_id=scratch))
