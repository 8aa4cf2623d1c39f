"""The time, disk and memory that it takes to import and keep a large history."""

import compileall
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import psutil

import threadd
from bench.lab import Lab, command, import_until_searchable, run, settle
from bench.report import Result
from bench.timing import Times, interleaved, ms, timed
from tests.support.releases import check_out_first_release
from threadd.daemon.storage.disk import size_of
from threadd.testing import Daemon


def importing(lab: Lab) -> Iterator[Result]:
    source, turns = lab.chats(lab.sizes.turns // 10)
    sides = {"threadd": {}, "first": check_out_first_release(lab.folder()).env}
    times = defaultdict[str, Times](Times)
    for name, env in interleaved(sides, min(lab.sizes.rounds, 3)):
        with Daemon(lab.folder(), env=env) as daemon:
            settle(daemon)
            times[name].append(timed(partial(import_until_searchable, daemon, source)))
    small, first = times["threadd"].median, times["first"].median
    yield Result(
        f"Import {turns:,} turns, until searchable",
        f"{turns / small:,.0f} turns/s",
        f"the first release {turns / first:,.0f} turns/s",
        f"{first / small:.2f}× the rate",
        "at least 1.5×",
        first / small >= 1.5,
    )
    large = lab.large
    rate, ratio = large.turns / large.seconds, large.seconds / small
    yield Result(
        f"Import {large.turns:,} turns, until searchable",
        f"{rate:,.0f} turns/s",
        "",
        f"{ratio:.1f}× the time of a tenth",
        "at least 5,000/s; at most 12×",
        rate >= 5000 and ratio <= 12,
    )


def disk(lab: Lab) -> Iterator[Result]:
    folder = lab.folder()
    source = lab.corpus.write_transcripts(folder, lab.sizes.transcript_bytes)
    with Daemon(lab.folder()) as daemon:
        empty = size_of(daemon.home)
        import_until_searchable(daemon, folder)
        stored, index = size_of(daemon.home) - empty, size_of(daemon.home / "index")
    yield Result(
        "Disk, coding transcripts",
        f"{stored / 1e6:.0f} MB, {index / 1e6:.0f} of it the index",
        f"source files {source / 1e6:.0f} MB; an empty home {empty / 1e6:.0f} MB",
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
