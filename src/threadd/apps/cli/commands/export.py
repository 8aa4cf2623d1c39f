"""`export`: writes threads out, as an archive or in another program's format."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from threadd import v1
from threadd.apps.cli import jsonlines, output, safetext, words
from threadd.apps.cli.commands.redact import owner_name
from threadd.apps.cli.commands.secrets import load_detector, skip_rule_option
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import MESSAGE_FORMATS, filter_options, thread_argument
from threadd.apps.cli.progress import progress
from threadd.apps.exporter import (
    ARCHIVE,
    FORMATS,
    PURPOSES,
    Examples,
    Exporter,
    Format,
    replacing,
    unique_stem,
    whole_user,
)
from threadd.common.errors import Error, Reason, Unavailable, quoted

Write = Callable[[bytes], object]

ARCHIVE_NAME = "threadd-archive.jsonl"


@click.command()
@thread_argument("names", metavar="[THREAD]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="The whole namespace.")
@click.option(
    "--format",
    type=click.Choice(FORMATS, case_sensitive=False),
    metavar="FORMAT",
    help=f"{', '.join(FORMATS)}. Default: {ARCHIVE}, the only one that loses nothing.",
)
@click.option(
    "-o",
    "--output",
    "target",
    type=click.Path(readable=False, allow_dash=True),
    default="-",
    help="A file, compressed if it ends in .gz or .zst; or a folder/, with a file per thread.",
)
@click.option(
    "--examples",
    "purpose",
    type=click.Choice(PURPOSES, case_sensitive=False),
    help="A line for each reply with --annotation or --annotated, and its context.",
)
@click.option(
    "--redact-secrets", is_flag=True, help="Mask what `threadd secrets` finds, in the export only."
)
@skip_rule_option
@filter_options
@pass_invocation
def export(
    invocation: Invocation,
    names: tuple[str, ...],
    everything: bool,
    format: str | None,
    target: str,
    purpose: str | None,
    redact_secrets: bool,
    skipped_rules: tuple[str, ...],
    chosen: v1.Filter,
) -> None:
    """Export threads: by name, by filter, or --all.

    It writes to standard output, unless --output names a file or a folder. With --user, and at
    most --app besides, an archive has all that `erase` would delete.
    """
    is_filtered = bool(chosen.ListFields())
    if bool(names) == (everything or is_filtered):
        raise click.UsageError("either name threads, or pass --all or filters such as --tag")
    format = format or ("openai-chat" if purpose else ARCHIVE)
    if purpose and not (chosen.annotations or chosen.annotated):
        raise click.UsageError(
            "--examples needs --annotation or --annotated, to choose the replies"
        )
    if purpose and format not in MESSAGE_FORMATS.choices:
        raise click.UsageError(f"--examples takes the formats {', '.join(MESSAGE_FORMATS.choices)}")
    if not target:
        raise click.BadParameter("it is empty", param_hint="--output")
    if skipped_rules and not redact_secrets:
        raise click.UsageError("--skip-rule needs --redact-secrets")
    threads, damaged = None, 0
    user = whole_user(chosen) if format == ARCHIVE else None
    if names:
        threads = invocation.threads(names)
    elif (is_filtered and user is None) or format != ARCHIVE:
        request = v1.ListRequest(filter=chosen, sort=v1.Sort.SORT_CREATED, ascending=True)
        pages = invocation.db.stream(request)
        threads, damaged = [thread for page in pages for thread in page.threads], pages.damaged

    examples = Examples(invocation.db, chosen, purpose, format) if purpose else None
    writer = Format(examples.write, lambda _: ".jsonl") if examples else format
    run = _Run(invocation, writer, target, are_named=bool(names))
    if redact_secrets:
        run.mask_secrets(skipped_rules)
    with _progress(target, threads) as run.show:
        if format == ARCHIVE:
            run.archive(user if threads is None else [thread.id for thread in threads])
        else:
            run.each(threads or [])
    run.skipped += damaged
    if invocation.json and target != "-":
        counts = {"exported": run.exported, "skipped": run.skipped}
        jsonlines.emit(counts | ({"examples": examples.count} if examples else {}))
    elif target != "-" or not run.exported:
        found = f"{words.count(examples.count, 'example')} from " if examples else ""
        output.note(f"Exported {found}{words.count(run.exported, 'thread')}.")
    if whole_user(chosen) and format != ARCHIVE and not purpose:
        output.note("Only an archive also has the user's own state, records and artifacts.")
    if masker := run.exporter.masker:
        output.note(f"Masked {words.count(len(masker.secrets), 'likely secret')}.")
    if run.skipped or run.unmasked:
        raise click.exceptions.Exit(1)


class _Run:
    def __init__(
        self, invocation: Invocation, format: str | Format, target: str, are_named: bool
    ) -> None:
        self.exporter = Exporter(invocation.db, _warn)
        self._format, self._target, self._are_named = format, target, are_named
        self._is_folder = target != "-" and (target.endswith(os.sep) or os.path.isdir(target))
        self.exported = self.skipped = self.unmasked = 0
        self.show: Callable[[int], None] = lambda _: None
        if self._is_folder:
            Path(target).mkdir(mode=0o700, parents=True, exist_ok=True)

    def mask_secrets(self, skipped_rules: tuple[str, ...]) -> None:
        def leave(owner: v1.Scope, what: str) -> None:
            self.unmasked += 1
            output.error(f"{owner_name(owner)}: a secret is not masked in {what}")

        detector = load_detector(skipped_rules)
        from threadd.apps.secrets import Masker

        self.exporter.masker = Masker(detector, leave)

    def archive(self, chosen: list[str] | v1.DumpUserRequest | None) -> None:
        with self._open(ARCHIVE_NAME) as write:
            for line in self.exporter.archive(chosen, self._count):
                write(line)
        self.skipped += self.exporter.damaged

    def each(self, threads: list[v1.Thread]) -> None:
        if self._is_folder:
            taken: set[str] = set()
            for thread_id, suffix, pieces in self._converted(threads):
                with self._open(unique_stem(thread_id, taken) + suffix) as write:
                    write(b"".join(pieces))
            return
        with self._open("") as write:
            for _, _, pieces in self._converted(threads):
                write(b"".join(pieces))
            if self.skipped and not self.exported:
                raise click.exceptions.Exit(1)  # Raising here keeps an existing output file.

    def _converted(self, threads: list[v1.Thread]) -> Iterator[tuple[str, str, list[bytes]]]:
        for thread in threads:
            try:
                yield thread.id, *self.exporter.thread(thread, self._format)
            except Unavailable:
                raise
            except Error as error:
                # A thread that a filter chose may have been deleted since, which is no failure.
                if self._are_named or error.reason != Reason.THREAD_NOT_FOUND:
                    self.skipped += 1
                    output.error(f"thread {quoted(thread.id)}: {error}")
            else:
                self._count()

    def _count(self) -> None:
        self.exported += 1
        self.show(self.exported)

    @contextmanager
    def _open(self, name_in_folder: str) -> Iterator[Write]:
        if self._target != "-":
            with replacing(Path(self._target, name_in_folder if self._is_folder else "")) as file:
                yield file.write
        elif output.on_terminal():
            yield self._print
        else:
            yield sys.stdout.buffer.write

    def _print(self, data: bytes) -> None:
        text = data.decode(errors="replace")
        is_prose = self._format == "markdown"
        sys.stdout.write(safetext.block(text) if is_prose else safetext.json(text))


@contextmanager
def _progress(target: str, threads: list[v1.Thread] | None) -> Iterator[Callable[[int], None]]:
    # A progress bar would mix with an export that is printed to the terminal.
    if target == "-" and output.on_terminal():
        yield lambda _: None
        return
    with progress("Exporting", len(threads or ()) or None) as show:
        yield lambda done: show(done, words.count(done, "thread"))


def _warn(thread_id: str, change: str) -> None:
    output.warn(f"thread {quoted(thread_id)}: {change}")
