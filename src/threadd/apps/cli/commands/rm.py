"""`rm` and `erase`: delete threads by name or by filter, or all of a user's data."""

import shlex
import sys
from collections import Counter

import click

from threadd import v1
from threadd.apps.cli import jsonlines, output, words
from threadd.apps.cli.commands.ls import print_threads
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.options import filter_options, thread_argument
from threadd.apps.cli.progress import progress
from threadd.apps.subagents import PARENT_KEY
from threadd.common.errors import Error, Reason, quoted

BATCH = 200
PREVIEW = 10
_FILTERS_SINCE_0_2 = {"waiting", "annotations", "annotated"}


@click.command()
@thread_argument("names", metavar="[THREAD]...", nargs=-1)
@click.option("--dry-run", is_flag=True, help="Only list the threads that would go.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@click.option("-f", "--force", is_flag=True, help="Also threads that are leased or damaged.")
@click.option("--erase", is_flag=True, help="Delete all data of --user, as `threadd erase` does.")
@filter_options
@pass_invocation
def rm(
    invocation: Invocation,
    names: tuple[str, ...],
    dry_run: bool,
    yes: bool,
    force: bool,
    erase: bool,
    chosen: v1.Filter,
) -> None:
    """Delete threads, by name or by filter. Their forks and subagents stay whole.

    With a filter, or --erase, it asks first.
    """
    filters = {field.name for field, _ in chosen.ListFields()}
    if erase and (names or filters - {"app"} != {"user"}):
        raise click.UsageError("--erase needs --user, and takes no other choice than --app")
    if erase:
        _refuse_an_empty(chosen.user)
    if bool(names) == bool(filters):
        raise click.UsageError("either name threads, or choose them with filters such as --before")
    if yes and "" in click.get_current_context().params.values():
        # An empty filter is usually an unset shell variable, and could match many threads.
        raise click.UsageError("a filter is empty; if that is meant, confirm it without --yes")
    if filters & _FILTERS_SINCE_0_2:
        _refuse_an_old_daemon(invocation)

    if names:
        found = (_find(invocation, name, force) for name in names)
        threads = list({thread.id: thread for thread in found}.values())
    else:
        threads = _listed(invocation, chosen)
    description = words.count(len(threads), "thread")
    if erase:
        description += f" and all state and artifacts of user {quoted(chosen.user)}"

    if dry_run:
        if invocation.json:
            for thread in threads:
                jsonlines.emit(thread)
        else:
            print_threads(threads)
        output.note(f"Would delete {description}.")
        _note_subagents(invocation, {thread.id for thread in threads}, "Would keep")
        return
    if not (yes or names) and (threads or erase):
        _confirm(threads, description)
    if erase:
        _erase(invocation, chosen)
    else:
        _delete(invocation, threads, force)


@click.command()
@click.argument("user")
@click.option("--app", metavar="NAME", help="Only the user's data in this app.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@pass_invocation
def erase(invocation: Invocation, user: str, app: str | None, dry_run: bool, yes: bool) -> None:
    """Delete all of a user's threads, state, records and artifacts.

    It asks first. `threadd export --user USER` saves the same data.
    """
    _refuse_an_empty(user)
    if yes and app == "":
        raise click.UsageError("--app is empty; if that is meant, confirm it without --yes")
    chosen = v1.Filter(user=user, app=app)
    if dry_run or not yes:
        counts = invocation.db.erase(user, app=app, dry_run=True)
        description = f"{_amounts(counts)} of user {quoted(user)}"
        if dry_run:
            if not invocation.json:
                print_threads(_listed(invocation, chosen))
            invocation.answer(counts, note=f"Would delete {description}.")
            return
        if counts.ListFields():
            _confirm(_listed(invocation, chosen), description)
        else:
            invocation.answer(counts, note=f"User {quoted(user)} has no data here.")
            return
    _erase(invocation, chosen)


def _refuse_an_empty(user: str) -> None:
    if not user:
        raise click.UsageError(
            "the user is empty, which would erase every thread that has no user;"
            " if that is meant, use `threadd rm --user ''`"
        )


def _refuse_an_old_daemon(invocation: Invocation) -> None:
    """A daemon ignores a filter that it does not know, and would list every thread for deletion."""
    version = invocation.db.call(v1.PingRequest()).version
    if version.startswith("0.1."):
        raise click.ClickException(
            f"the daemon runs {version}, which does not know this filter, so nothing was deleted;"
            " restart it on this release"
        )


def _listed(invocation: Invocation, chosen: v1.Filter) -> list[v1.Thread]:
    pages = invocation.db.stream(v1.ListRequest(filter=chosen))
    return [thread for page in pages for thread in page.threads]


def _find(invocation: Invocation, name: str, force: bool) -> v1.Thread:
    try:
        return invocation.thread(name)
    except Error as error:
        if error.reason != Reason.DAMAGED or not force:
            raise
        return v1.Thread(id=name)  # A forced Delete takes a damaged thread's fingerprint too.


def _confirm(threads: list[v1.Thread], description: str) -> None:
    if not sys.stdin.isatty():
        raise click.UsageError(
            f"this would delete {description}; pass --yes to do so without a prompt"
        )
    for thread in threads[:PREVIEW]:
        output.note(output.Span(thread.fingerprint, "yellow"), "  ", words.title(thread))
    if len(threads) > PREVIEW:
        output.note(f"… and {len(threads) - PREVIEW:,} more")
    if not click.confirm(f"Delete {description}?", err=True):
        raise click.ClickException("nothing was deleted")


def _erase(invocation: Invocation, chosen: v1.Filter) -> None:
    app = chosen.app if chosen.HasField("app") else None
    erased = invocation.db.call(v1.EraseRequest(user=chosen.user, app=app))
    invocation.answer(erased)
    output.note(
        f"Erased {_amounts(erased)}. `threadd compact` clears the last traces from the disk."
    )


def _amounts(counts: v1.EraseResponse) -> str:
    amounts = [words.count(counts.threads, "thread"), words.count(counts.state_keys, "state key")]
    if counts.records:
        amounts.append(words.count(counts.records, "record"))
    return f"{', '.join(amounts)} and {words.count(counts.artifacts, 'artifact')}"


def _delete(invocation: Invocation, threads: list[v1.Thread], force: bool) -> None:
    deleted = refused = 0
    gone = set[str]()
    with progress("Deleting", len(threads)) as report:
        for start in range(0, len(threads), BATCH):
            batch = threads[start : start + BATCH]
            writes = [v1.Write(delete=v1.DeleteRequest(thread_id=t.id, force=force)) for t in batch]
            results = invocation.db.call(v1.BatchRequest(writes=writes)).results
            for thread, result in zip(batch, results, strict=True):
                if result.HasField("error"):
                    refused += 1
                    output.error(_refusal(thread, result.error))
                    continue
                deleted += result.delete.existed
                gone.add(thread.id)
                invocation.answer({"id": thread.id, "existed": result.delete.existed})
            report(start + len(batch), words.count(deleted, "thread"))
    output.note(f"Deleted {words.count(deleted, 'thread')}.")
    _note_subagents(invocation, gone, "Kept")
    if refused:
        raise click.exceptions.Exit(1)


def _note_subagents(invocation: Invocation, parents: set[str], verb: str) -> None:
    """Say which subagents outlive these threads, and how to delete them."""
    if not parents:
        return
    # A filter takes one parent, so for several all threads are listed once.
    chosen = v1.Filter(metadata={PARENT_KEY: min(parents)} if len(parents) == 1 else None)
    others = (thread for thread in _listed(invocation, chosen) if thread.id not in parents)
    named = (thread.metadata.get(PARENT_KEY, "") for thread in others)
    counts = Counter(parent for parent in named if parent in parents)
    namespace = ["--namespace", invocation.namespace] if invocation.namespace else []
    for parent, count in counts.most_common(PREVIEW):
        command = shlex.join(["threadd", "rm", *namespace, "--meta", f"{PARENT_KEY}={parent}"])
        output.note(f"{verb} {words.count(count, 'subagent')}; to delete: {command}")
    if len(counts) > PREVIEW:
        output.note(f"… and those of {words.count(len(counts) - PREVIEW, 'other thread')}")


def _refusal(thread: v1.Thread, error: v1.Error) -> str:
    if error.reason != Reason.LOCKED:
        return error.message
    holder = quoted(error.metadata.get("holder", ""))
    return f"thread {quoted(thread.id)} is leased to {holder}; --force deletes it anyway"
