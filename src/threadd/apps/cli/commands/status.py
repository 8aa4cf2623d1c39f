"""`status` and `stop`. Neither starts a daemon."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import asdict

import click

import threadd
from threadd import v1
from threadd.apps.cli import following, jsonlines, output, values, words
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.output import Span
from threadd.apps.sync import status as sync_status
from threadd.common.home import Home

POLL_SECONDS = 0.02
TIMEOUT_SECONDS = 5.0
LISTED_FAILURES = 5


@click.command()
@pass_invocation
def status(invocation: Invocation) -> None:
    """Say whether the daemon runs, and what it holds and follows. Exits with 1 if not."""
    address = invocation.running_address()
    if address is None:
        raise click.ClickException(
            f"the daemon is not running in {Home.find().path}; "
            "`threadd serve`, or any command that needs it, starts it"
        )
    with threadd.connect(address, namespace=invocation.namespace, timeout=TIMEOUT_SECONDS) as db:
        stats = db.call(v1.StatsRequest())
    home = Home.find()
    # Only the daemon's own machine can say what it follows.
    followed = sync_status.of_all(home) if stats.pid == home.running_pid() else []
    if invocation.json:
        listed = {"following": list(map(asdict, followed))} if followed else {}
        jsonlines.emit(jsonlines.plain(stats) | listed)
        return
    output.say(f"threadd {stats.version} is ", Span("running", "green"))
    freeing = " (deleted turns are being freed)" if stats.freeing else ""
    facts = {
        "pid": str(stats.pid),
        "started": words.when(stats.started_at),
        "address": address,
        "listen": stats.listen,
        "http": stats.http,
        "store": stats.store,
        "threads": words.number(stats.threads),
        "turns": words.number(stats.turns),
        "on disk": words.size(stats.disk_bytes) + freeing,
        "semantic": _semantic(stats.semantic),
    }
    # The daemon hides its pid and other host details from a token with limited access.
    for name in facts if stats.pid else ("address", "threads", "turns"):
        if facts[name]:
            output.say(Span(f"{name:9}", "dim"), facts[name])
    for each in followed:
        output.say(Span(f"{'follows':9}", "dim"), following.summary(each))
        for failure in following.failures(each, LISTED_FAILURES):
            output.say(Span(f"{'failed':9}", "red"), failure)
    failing = [f"Recall goes by words alone: {stats.semantic.problem}"]
    for warning in (*stats.warnings, *(failing if stats.semantic.problem else ())):
        output.say(Span(f"{'warning':9}", "yellow"), warning)


def _semantic(semantic: v1.SemanticStatus) -> str:
    return semantic.model and f"{semantic.model}, backlog {words.number(semantic.backlog)}"


@click.command()
@click.option(
    "--timeout", type=values.count, default=60, metavar="SECONDS", help="How long to wait: 60."
)
@pass_invocation
def stop(invocation: Invocation, timeout: int) -> None:
    """Stop the local daemon, once it has finished its writes."""
    home = Home.find()
    invocation.refuse_another_daemon("stop")
    pid = home.running_pid()
    if pid is not None:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
        deadline = time.monotonic() + timeout
        while home.running_pid() == pid:
            if time.monotonic() > deadline:
                raise click.ClickException(
                    f"the daemon (pid {pid}) still runs after {timeout} s; see {home.log}"
                )
            time.sleep(POLL_SECONDS)
    outcome = "The daemon is not running." if pid is None else f"Stopped (pid {pid})."
    invocation.answer({"stopped": pid is not None, "pid": pid or 0}, note=outcome)
