"""Measure threadd beside its peers, and print the table in Markdown."""

import argparse
import gc
import sys
import time
from pathlib import Path

from bench import (
    checkpoints,
    fleet,
    following,
    growth,
    live,
    over_http,
    prompt_cache,
    recalling,
    report,
    scaling,
    searching,
    sessions,
    stalls,
    writers,
)
from bench.lab import FULL, QUICK, Lab

ROWS = {
    "writers": writers.async_writers,
    "processes": writers.processes,
    "append": sessions.one_writer,
    "http": over_http.appends,
    "read": sessions.read,
    "loop": sessions.agent_loop,
    "postgres": writers.postgres_store,
    "fleet": fleet.costs,
    "langgraph": checkpoints.compare,
    "watch": live.watchers,
    "idle": live.idle_watchers,
    "disk": growth.disk,
    "threads": scaling.many_threads,
    "long": scaling.long_thread,
    "cache": prompt_cache.served,
    "import": growth.importing,
    "sync": following.following,
    "search": searching.search,
    "fresh": searching.after_append,
    "recall": recalling.quality,
    "recall-speed": recalling.speed,
    "busy": live.busy,
    "largest": stalls.largest_calls,
    "footprint": growth.footprint,
}
SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that all runs")
    parser.add_argument(
        "--data",
        type=Path,
        default=SHARED_DATA,
        help="a folder with openai-chat/, claude-code/ and recall/; else text is generated",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}; give any of {', '.join(ROWS)}")

    results: list[report.Result] = []
    with Lab(QUICK if arguments.quick else FULL, arguments.data) as lab:
        try:
            for name in arguments.rows or ROWS:
                # Freeze the frameworks' many objects, or Python's garbage collector would scan
                # them during the timed calls and raise every side's p99.
                gc.collect()
                gc.freeze()
                began = time.monotonic()
                for result in ROWS[name](lab):
                    results.append(result)
                    print(report.line(result), file=sys.stderr)
                print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
        finally:
            print(f"\n{report.table(results)}\n\n{report.conditions(lab)}")


if __name__ == "__main__":
    main()
