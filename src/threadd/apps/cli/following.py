"""The words in which `status` and `sync ls` say how following goes."""

from collections.abc import Iterator

from threadd.apps.cli import words
from threadd.apps.sync.status import Status


def summary(status: Status) -> str:
    facts = [status.program, words.count(status.files, "file")]
    if status.namespace != "default":
        facts.append(f"into {status.namespace}")
    if status.state != "following":
        facts.append(f"{status.pending:,} to import" if status.pending else status.state)
    return f"{status.path} ({', '.join(filter(None, facts))})"


def failures(status: Status, most: int | None = None) -> Iterator[str]:
    listed = status.failures[:most]
    for failure in listed:
        line = f": line {failure['line']}" if failure["line"] else ""
        yield f"{failure['file']}{line}: {failure['cause']}"
    if more := status.failed - len(listed):
        yield f"{status.path}: {more:,} more; `threadd import --dry-run` on it lists them all"
