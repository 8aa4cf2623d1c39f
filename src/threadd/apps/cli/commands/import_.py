"""`import`: brings conversations in from other programs' files."""

import signal
import sys
import time
from dataclasses import asdict

import click

from threadd.apps.cli import jsonlines, output, words
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.progress import progress
from threadd.apps.importer import (
    STDIN,
    Entry,
    Importer,
    Location,
    Notice,
    Report,
    find,
    usual_places,
)
from threadd.common.errors import Reason, Unavailable
from threadd.common.limits import KIB
from threadd.formats import files

POLL_SECONDS = 0.5
# `--json` lists this many notices; standard error has them all.
MAX_NOTICES = 1000
COUNTS = ("added", "updated", "unchanged", "skipped", "turns_added", "files", "files_ignored")


@click.command("import")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
@click.option(
    "--format",
    type=click.Choice(sorted(files.FORMATS), case_sensitive=False),
    metavar="FORMAT",
    help=f"Instead of detecting it: {', '.join(sorted(files.FORMATS))}.",
)
@click.option("--follow", is_flag=True, help="Keep up with the files as they grow, until Ctrl-C.")
@click.option("--dry-run", is_flag=True, help="Only report what would be imported.")
@click.option("-y", "--yes", is_flag=True, help="With no PATH, take what is found without asking.")
@click.option(
    "--max-record-bytes",
    type=click.IntRange(KIB, 2**31 - 1),
    default=files.MAX_RECORD_BYTES,
    metavar="N",
    help=f"Skip a larger line, array element or row. Default: {files.MAX_RECORD_BYTES:,}.",
)
@pass_invocation
def import_(
    invocation: Invocation,
    paths: tuple[str, ...],
    format: str | None,
    follow: bool,
    dry_run: bool,
    yes: bool,
    max_record_bytes: int,
) -> None:
    """Import conversations from files, folders and exports.

    PATH may be a zip, .gz or .zst file, or - for standard input. With no PATH, it looks for the
    histories of coding tools, such as Claude Code and Codex. Importing again adds only what is new.
    """
    if follow and (dry_run or STDIN in paths):
        raise click.UsageError("--follow works neither with --dry-run nor on standard input")
    if not (places := list(map(Location, paths)) or _discover(invocation, take=yes or dry_run)):
        return
    # The thread that sends batches would wait 5 ms for the GIL at each step, idling the daemon.
    sys.setswitchinterval(0.0005)
    run = _Run(invocation, places, format, dry_run, max_record_bytes, follow)
    try:
        run.first_pass(follow)
        if follow:
            run.follow()
    except KeyboardInterrupt:
        if not run.is_following:
            output.note("Interrupted. The same command goes on from here.")
            raise
    except Unavailable as error:
        if error.reason != Reason.DISK_FULL:
            raise
        raise click.ClickException(
            "the store's disk is full, so the import stopped early. What it added is kept;"
            " free some space, and the same command goes on from there"
        ) from None
    finally:
        run.summarize()
    if run.report.skipped:
        raise click.exceptions.Exit(1)


class _Run:
    def __init__(
        self,
        invocation: Invocation,
        places: list[Location],
        format: str | None,
        dry_run: bool,
        max_record_bytes: int,
        follow: bool,
    ) -> None:
        self._invocation = invocation
        self._places = places
        self._dry_run = dry_run
        self._notices: list[Notice] = []
        self._reported: set[Notice] = set()
        self.report = Report(self._tell)
        self.is_following = False
        self._importer = Importer(
            invocation.db,
            self.report,
            format=format,
            dry_run=dry_run,
            max_record_bytes=max_record_bytes,
            bookmarks={} if follow else None,
        )

    def first_pass(self, follow: bool) -> None:
        entries = self._find()
        label = "Reading" if self._dry_run else "Importing"
        with progress(label, sum(entry.size for entry in entries) or None) as show:
            self._importer.run(entries, lambda done: show(done, self._so_far()))
        if not (self.report.files or self.report.skipped or follow):
            paths = ", ".join(place.path for place in self._places)
            self.report.skip(paths, 0, f"no file is in {files.A_KNOWN_FORMAT}")

    def follow(self) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        self.is_following = True
        output.note(f"{self._so_far()}. Following; Ctrl-C stops.")
        while True:
            time.sleep(POLL_SECONDS)
            before = self.report.turns_added
            if entries := self._importer.changed(self._find()):
                self._importer.run(entries)
            if added := self.report.turns_added - before:
                output.note(f"Added {words.count(added, 'turn')}.")

    def summarize(self) -> None:
        report = self.report
        if self._invocation.json:
            counts = {name: getattr(report, name) for name in COUNTS}
            notices = [asdict(notice) for notice in self._notices]
            jsonlines.emit(counts | {"dry_run": self._dry_run, "notices": notices})
            return
        ignored = f"; {words.count(report.files_ignored, 'other file')} ignored"
        output.say(
            "Would add " if self._dry_run else "Added ",
            f"{words.count(report.added, 'thread')} and {words.count(report.turns_added, 'turn')}",
            f"; {report.updated:,} updated, {report.unchanged:,} unchanged,",
            f" {report.skipped:,} skipped{ignored if report.files_ignored else ''}.",
        )

    def _find(self) -> list[Entry]:
        return find(self._places, self._cannot_read)

    def _cannot_read(self, error: OSError) -> None:
        # While following, a file may be deleted after it was listed, which is no failure.
        if not (self.is_following and isinstance(error, FileNotFoundError)):
            self.report.skip(error.filename, 0, error.strerror or str(error))

    def _so_far(self) -> str:
        report = self.report
        threads = words.count(report.added + report.updated + report.unchanged, "thread")
        return f"{threads}, {words.count(report.turns_added, 'new turn')}"

    def _tell(self, notice: Notice) -> None:
        is_failure = notice.kind == "skipped"
        if self.is_following and (notice in self._reported or not is_failure):
            # A growing file is read again and repeats its faults, so count each only once.
            self.report.skipped -= is_failure
            return
        if len(self._notices) < MAX_NOTICES:
            self._notices.append(notice)
        if self.is_following or len(self._reported) < MAX_NOTICES:
            self._reported.add(notice)
        (output.error if is_failure else output.warn)(str(notice))


def _discover(invocation: Invocation, take: bool) -> list[Location]:
    """List the histories in the usual places, and return those to import."""
    found = []
    for place, program in usual_places().items():
        if entries := find([place], lambda error: None):
            found.append(place)
            size = sum(entry.size for entry in entries)
            if invocation.json and not take:
                jsonlines.emit(
                    {"program": program, "path": place.path, "files": len(entries), "bytes": size}
                )
            else:
                amount = f"{words.count(len(entries), 'file')}, {words.size(size)}"
                (output.note if take else output.say)(f"{program}: {place.path} ({amount})")
    if not found:
        output.note(
            "Found no history of Claude Code, Codex or another coding tool. Name a file or folder."
        )
    elif take or (_can_ask() and click.confirm("Import these?", default=True, err=True)):
        return found
    elif not _can_ask():
        output.note("`threadd import --yes` takes these; `threadd import -` reads standard input.")
    return []


def _can_ask() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty()
