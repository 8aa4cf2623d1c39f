"""The time, disk and memory that it takes to import and keep a large history."""

import compileall
from collections.abc import Iterator

import psutil

import threadd
from bench.lab import Lab, command, import_until_searchable, run, settle
from bench.report import Result
from bench.timing import Times, ms, timed
from threadd.daemon.storage.disk import size_of
from threadd.testing import Daemon


def importing(lab: Lab) -> Iterator[Result]:
    with Daemon(lab.folder()) as daemon:
        small = lab.import_chats(daemon, lab.sizes.turns // 10)
    large = lab.large
    rate, ratio = large.turns / large.seconds, large.seconds / small.seconds
    work = f"Import {large.turns:,} turns, until searchable"
    yield Result(work, f"{rate:,.0f} turns/s", "", "", "at least 5,000/s", rate >= 5000)
    yield Result(
        "Import, 10× the input",
        f"{large.seconds:.0f} s",
        f"{small.turns:,} turns: {small.seconds:.1f} s",
        f"{ratio:.1f}× the time",
        "at most 12×",
        ratio <= 12,
    )


def disk(lab: Lab) -> Iterator[Result]:
    folder = lab.folder()
    source = lab.corpus.write_transcripts(folder, lab.sizes.transcript_bytes)
    with Daemon(lab.folder()) as daemon:
        import_until_searchable(daemon, folder)
        stored, index = size_of(daemon.home), size_of(daemon.home / "index")
    yield Result(
        "Disk, coding transcripts",
        f"{stored / 1e6:.0f} MB, {index / 1e6:.0f} of it the index",
        f"source files {source / 1e6:.0f} MB",
        f"{stored / source:.2f}× the size",
        "at most 1×",
        stored <= source,
    )


def footprint(lab: Lab) -> Iterator[Result]:
    daemon = lab.large.daemon
    settle(daemon)
    process = psutil.Process(daemon.pid)
    own, children = _private(process), sum(map(_private, process.children(recursive=True)))
    yield Result(
        f"Private memory, at {lab.large.turns:,} turns",
        f"{(own + children) / 1e6:.0f} MB, {children / 1e6:.0f} of it the index's process",
        "",
        "",
        "under 300 MB",
        own + children < 300e6,
    )
    compileall.compile_dir(threadd.__path__[0], quiet=1)  # as pip does, unless it is editable
    times = Times(timed(lambda: run(command(daemon, "ls"))) for _ in range(2 * lab.sizes.rounds))
    yield Result(
        "`threadd ls`, start to exit", ms(times.median), "", "", "under 400 ms", times.median < 0.4
    )


def _private(process: psutil.Process) -> int:
    """Resident memory, not counting pages of mapped files, which the kernel can reclaim."""
    memory = process.memory_info()
    return memory.rss - memory.shared
