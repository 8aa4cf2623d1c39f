"""`secrets`: lists likely keys, tokens and card numbers, and on request redacts them."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

import click

from threadd import v1
from threadd.apps.cli import jsonlines, layout, output, words
from threadd.apps.cli.commands import redact
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.layout import Column
from threadd.apps.cli.options import filter_options, thread_argument
from threadd.apps.cli.progress import progress
from threadd.apps.exporter import whole_user
from threadd.common.errors import needs_extra
from threadd.common.limits import Limits

if TYPE_CHECKING:
    from threadd.apps.secrets import Detector, Finding

EXTRA = ("kingfisher_sdk", "stdnum")

skip_rule_option = click.option(
    "--skip-rule",
    "skipped_rules",
    metavar="RULE",
    multiple=True,
    help="Leave out this rule. Repeatable.",
)


@click.command()
@thread_argument("names", metavar="[THREAD]...", nargs=-1)
@click.option("--redact", "should_redact", is_flag=True, help="Then replace them with [REDACTED].")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@skip_rule_option
@filter_options
@pass_invocation
def secrets(
    invocation: Invocation,
    names: tuple[str, ...],
    should_redact: bool,
    yes: bool,
    skipped_rules: tuple[str, ...],
    chosen: v1.Filter,
) -> None:
    """List likely keys, tokens and card numbers, masked.

    It reads the whole namespace, unless threads are named or filtered. Nothing leaves the machine.
    """
    if names and chosen.ListFields():
        raise click.UsageError("either name threads, or choose them with filters such as --user")
    detector = load_detector(skipped_rules)
    from threadd.apps.secrets import scan

    thread_ids = [thread.id for thread in invocation.threads(names)]
    findings = list(scan(detector, _entries(invocation, thread_ids, chosen)))
    _print(invocation, findings)
    texts = sorted({each.secret.text for each in findings}, key=len, reverse=True)
    amount = words.count(len(texts), "likely secret")
    output.note(f"Found {amount}.")
    if not (texts and should_redact):
        return
    if not yes and not sys.stdin.isatty():
        raise click.UsageError(f"this would redact {amount}; pass --yes to do so without a prompt")
    if not yes and not click.confirm(f"Redact {amount}? It cannot be undone.", err=True):
        raise click.ClickException("nothing was redacted")
    requests = [v1.RedactRequest(thread_id=each) for each in thread_ids]
    redactions = []
    for request in requests or [v1.RedactRequest(filter=chosen)]:
        for start in range(0, len(texts), most := Limits().max_metadata_pairs):
            request.texts[:] = texts[start : start + most]
            redactions += redact.run(invocation, request)
    redact.report(invocation, redactions, dry_run=False)


def load_detector(skipped_rules: Collection[str]) -> Detector:
    if not all(map(find_spec, EXTRA)):
        raise click.ClickException(needs_extra("finding secrets", "secrets"))
    from threadd.apps.secrets import Detector

    return Detector(skipped_rules)


def _entries(
    invocation: Invocation, thread_ids: list[str], chosen: v1.Filter
) -> Iterator[v1.Entry]:
    db, user = invocation.db, whole_user(chosen)
    if chosen.ListFields() and user is None:
        thread_ids = [
            t.id for page in db.stream(v1.ListRequest(filter=chosen)) for t in page.threads
        ]
    everything = not (thread_ids or chosen.ListFields())
    count = 0
    with progress("Scanning") as show:
        for page in db.stream(user or v1.DumpRequest(thread_ids=thread_ids, all=everything)):
            yield from page.entries
            count += sum(entry.HasField("thread") for entry in page.entries)
            show(count, words.count(count, "thread"))


def _print(invocation: Invocation, findings: list[Finding]) -> None:
    if invocation.json:
        for secret, owner, place, seq in findings:
            where = {"scope": owner, "place": place, "seq": seq}
            jsonlines.emit(where | {"rule": secret.rule, "masked": secret.masked})
        return
    layout.table(
        [Column("THREAD", "yellow", share=1), Column("TURN"), Column("RULE"), Column("SECRET")],
        (
            (
                owner.thread_id or redact.owner_name(owner),
                str(seq) if place == "turn" else place,
                secret.rule,
                secret.masked,
            )
            for secret, owner, place, seq in findings
        ),
    )
