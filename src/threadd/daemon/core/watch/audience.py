"""Which entries of the change log a watcher is told of, since it may be confined."""

from threadd.daemon.core import confinement, threads
from threadd.daemon.core.confinement import Confined
from threadd.daemon.core.watch.subscriptions import Subject
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import Change


def subject(namespace: str, uid: bytes) -> Subject:
    """What wakes the watcher. One that is confined to a user sleeps through all others' changes."""
    if not uid and isinstance(namespace, Confined):
        return namespace, keys.digest(namespace.user)
    return uid or namespace


def concerns(namespace: str, change: Change) -> bool:
    """Whether the entry was the watcher's business when it was logged."""
    if change.namespace != namespace or not change.HasField("event"):
        return False
    return not isinstance(namespace, Confined) or (
        namespace.thread_uid in ("", change.uid.hex())
        and (not namespace.user or change.user == keys.digest(namespace.user))
    )


def admits(txn: Reader, namespace: str, change: Change) -> bool:
    """Whether to deliver the entry now. It loses the state keys that are out of reach."""
    if not concerns(namespace, change):
        return False
    if not isinstance(namespace, Confined):
        return True
    event = change.event
    if has_left(txn, namespace, change.uid):
        return False
    if event.HasField("forked"):
        entry = threads.id_entry(txn, namespace, event.forked.fork_id)
        return entry is not None and txn.get(keys.fork(change.uid, entry[1])) is not None
    if event.HasField("state_changed"):
        hidden, names = confinement.state_prefixes_out_of_reach(namespace), event.state_changed.keys
        names[:] = [name for name in names if not name.startswith(hidden)]
        return bool(names)
    return True


def has_left(txn: Reader, namespace: str, uid: bytes) -> bool:
    """Whether the thread still exists, but has been given to another user."""
    return (
        isinstance(namespace, Confined)
        and txn.get(keys.thread(uid)) is not None
        and not threads.in_reach(txn, namespace, uid)
    )
