"""Checks every row of one snapshot against the invariants of `storage/keys.py`."""

from threadd.daemon.admin.audit import changelog, conversations, holdings
from threadd.daemon.admin.audit.auditor import Audit, Findings
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Progress, Snapshot

# The tables whose rows stand for themselves. Each row says which index rows must exist.
CHECKS = conversations.CHECKS | holdings.CHECKS


def check(progress: Progress, snapshot: Snapshot) -> Findings:
    with snapshot() as txn:
        audit = _walk(Audit(txn, progress))
        # Counting finds the indexes that have rows to spare. Naming those rows takes a set of all
        # the right ones, so it is done in a second walk, for those indexes alone.
        if crowded := audit.crowded_indexes():
            audit = _walk(Audit(txn, progress, crowded))
            audit.report_orphans()
        changelog.check(audit)
        return audit.findings


def _walk(audit: Audit) -> Audit:
    for key, value in audit.txn.scan(b""):
        audit.visit(key, value, CHECKS.get(key[:1]))
    holdings.check_state_counts(audit)
    audit.findings.threads = audit.rows[keys.THREAD]
    audit.findings.turns = audit.rows[keys.TURN]
    return audit
