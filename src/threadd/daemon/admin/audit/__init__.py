"""Checks every row of one snapshot against the invariants of `storage/keys.py`."""

from threadd.daemon.admin.audit import attached, changelog, owned, threads
from threadd.daemon.admin.audit.auditor import Audit, Findings
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Progress, Snapshot

# The check for each primary table. Checking a row also says which index rows must exist for it.
CHECKS = threads.CHECKS | attached.CHECKS | owned.CHECKS


def check(progress: Progress, snapshot: Snapshot) -> Findings:
    with snapshot() as txn:
        audit = _walk(Audit(txn, progress))
        # The first walk only counts, which shows the indexes that have too many rows. Naming those
        # rows needs a set of all the expected ones, so a second walk builds it for those indexes.
        if suspect := audit.indexes_with_orphans():
            audit = _walk(Audit(txn, progress, suspect))
            audit.report_orphans()
        changelog.check(audit)
        return audit.findings


def _walk(audit: Audit) -> Audit:
    for key, value in audit.txn.scan(b""):
        audit.visit(key, value, CHECKS.get(keys.table_of(key)))
    owned.check_state_counts(audit)
    audit.findings.threads = audit.rows[keys.THREAD]
    audit.findings.turns = audit.rows[keys.TURN]
    return audit
