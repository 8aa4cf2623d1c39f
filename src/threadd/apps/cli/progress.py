"""Progress of long work on standard error: a bar on a terminal, else a line now and then."""

import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from threadd.apps.cli import output, safetext

SECONDS_BETWEEN_LINES = 5.0


class Report(Protocol):
    def __call__(self, done: float, detail: str = "") -> None:
        """Report how much of the total is done. `detail` says it in words, such as `12 threads`."""


def progress(label: str, total: float | None = None) -> AbstractContextManager[Report]:
    """Show progress while the block runs. Messages may be printed meanwhile."""
    return (_bar if sys.stderr.isatty() else _lines)(label, total)


@contextmanager
def _lines(label: str, total: float | None) -> Iterator[Report]:
    last_line = time.monotonic()

    def report(done: float, detail: str = "") -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            share = f"{done / total:.0%}" if total else ""
            output.note(" ".join(filter(None, (f"{label}:", share, detail))))

    yield report


@contextmanager
def _bar(label: str, total: float | None) -> Iterator[Report]:
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=24),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[detail]}", markup=False),
        bars.TimeElapsedColumn(),
        console=Console(
            stderr=True,
            markup=False,
            emoji=False,
            highlight=False,
            color_system="auto" if output.coloured(sys.stderr) else None,
        ),
        transient=True,
        redirect_stdout=output.on_terminal(),
    ) as bar:
        task = bar.add_task(safetext.inline(label), total=total, detail="")

        def report(done: float, detail: str = "") -> None:
            bar.update(task, completed=done, detail=safetext.inline(detail))

        yield report
