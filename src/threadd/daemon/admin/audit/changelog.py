"""The invariants of the change log."""

from google.protobuf.message import DecodeError

from threadd import v1
from threadd.daemon.admin.audit.auditor import CORRUPT, MISSING, Audit
from threadd.daemon.storage.engine import LogEntry
from threadd.daemon.storage.rows_pb2 import Change

_SLICE = 1000


def check(audit: Audit) -> None:
    txn = audit.txn
    position = txn.log_floor()
    while entries := txn.read_log(position, _SLICE):
        for entry in entries:
            if entry.position <= position:
                # Reading on from this position would go round in circles.
                _report(audit, entry, CORRUPT, "it is out of order")
                return
            position = entry.position
            if not _is_whole(entry):
                _report(audit, entry, CORRUPT, "it cannot be read")
            elif entry.topic and txn.read_log(entry.position - 1, 1, entry.topic) != [entry]:
                _report(audit, entry, MISSING, "its thread's watchers would not find it")


def _is_whole(entry: LogEntry) -> bool:
    try:
        return Change.FromString(entry.payload).uid == entry.topic
    except DecodeError:
        return False


def _report(audit: Audit, entry: LogEntry, kind: str, text: str) -> None:
    message = f"entry {entry.position} of the change log: {text}"
    audit.findings.add(v1.Problem(kind=kind, message=message))
