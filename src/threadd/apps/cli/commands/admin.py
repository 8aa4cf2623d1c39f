"""`verify`, `backup`, `restore` and `compact`. Each works on all namespaces."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from threadd import v1
from threadd.apps.cli import jsonlines, output, words
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.output import Span
from threadd.apps.cli.progress import Report, progress
from threadd.common.errors import quoted
from threadd.common.home import Home

_FILE = click.Path(path_type=Path)


@click.command()
@pass_invocation
def verify(invocation: Invocation) -> None:
    """Check the whole store, and name what is damaged. Exits with 1 if anything is."""
    with _stages() as report:
        problems = invocation.db.verify(on_progress=report)
    for problem in problems:
        if invocation.json:
            jsonlines.emit(problem)
        else:
            where = f" (namespace {problem.namespace})" if problem.namespace else ""
            output.say(Span(problem.kind, "red"), f"\t{problem.message}{where}")
    found = problems.verified.problems
    if not found:
        output.note(f"Checked {_contents(problems.verified)}: all is sound.")
        return
    listed = f", of which {len(problems):,} are listed" if found > len(problems) else ""
    raise click.ClickException(
        f"the store has {words.count(found, 'problem')}{listed}; keep a copy of it, and restore"
        " a backup into a new one"
    )


@click.command()
@click.argument("file", type=_FILE)
@pass_invocation
def backup(invocation: Invocation, file: Path) -> None:
    """Save the whole store in FILE, while writes go on."""
    if str(file) == "-":
        raise click.UsageError("a backup goes to a file, not to standard output; name one")
    with _stages() as report:
        summary = invocation.db.backup(file, on_progress=report)
    size = words.size(summary.bytes)
    invocation.answer(summary, note=f"Saved {_contents(summary)} in {file} ({size}).")


@click.command()
@click.argument("file", type=_FILE)
@click.option("--store", metavar="STORE", help="As for `serve`. Default: the home's.")
@click.option("--bucket", metavar="URL", help="As for `serve`. Default: the home's.")
@click.option("--revoke-tokens", is_flag=True, help="Leave out the backup's tokens.")
@pass_invocation
def restore(
    invocation: Invocation, file: Path, store: str | None, bucket: str | None, revoke_tokens: bool
) -> None:
    """Fill an empty store from a backup. Stop its daemon first.

    The backup may come from any kind of store. Its tokens work again, and are named in a warning.
    """
    from threadd.apps.cli.commands.serve import serve
    from threadd.daemon.server.restore_command import run
    from threadd.daemon.storage.placement import Placement

    home = Home.find()
    invocation.refuse_another_daemon("restore")
    configured = serve.configured(click.get_current_context(), home)
    store = store or configured.get("store")
    where = Placement.parse(bucket or configured.get("bucket"), configured.get("artifacts_in"))
    with progress("restoring", 1) as report:
        summary, tokens = run(
            home, store, where, file, lambda done, total: report(done / total), revoke_tokens
        )
    if names := ", ".join(map(quoted, tokens)):
        if revoke_tokens:
            output.note(f"Revoked the backup's tokens: {names}.")
        else:
            output.warn(
                f"these tokens work again, even if they were revoked after the backup: {names};"
                " `threadd token revoke NAME` revokes one"
            )
    if summary.damaged_artifacts:
        lost = words.count(summary.damaged_artifacts, "artifact")
        output.warn(f"the backup lacks the content of {lost}, which `threadd verify` names")
    invocation.answer(summary, note=f"Restored {_contents(summary)}.")


@click.command()
@pass_invocation
def compact(invocation: Invocation) -> None:
    """Give back unused space, and erase what was deleted for good.

    Writes go on. It needs room for a copy of what is left.
    """
    with _stages() as report:
        result = invocation.db.compact(on_progress=report)
    before, after = words.size(result.bytes_before), words.size(result.bytes_after)
    invocation.answer(result, note=f"Compacted the store from {before} to {after}.")


def _contents(summary: v1.Verified | v1.BackedUp) -> str:
    threads, turns = words.count(summary.threads, "thread"), words.count(summary.turns, "turn")
    return f"{threads}, {turns} and {words.count(summary.artifacts, 'artifact')}"


@contextmanager
def _stages() -> Iterator[Callable[[v1.Progress], None]]:
    """Yield a progress callback that starts a new display for each stage."""
    shown: dict[tuple[str, int], Report] = {}

    def report(now: v1.Progress) -> None:
        if (stage := (now.stage, now.total)) not in shown:
            display.close()
            shown.clear()
            shown[stage] = display.enter_context(progress(now.stage, now.total or None))
        shown[stage](now.done, f"{now.done:,}" if now.done and not now.total else "")

    with ExitStack() as display:
        yield report
