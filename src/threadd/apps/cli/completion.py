"""Completes a thread's id or fingerprint in the shell."""

import re

import click
from click.shell_completion import CompletionItem

import threadd
from threadd import v1
from threadd.apps.cli import words
from threadd.apps.cli.invocation import current

OFFERED_THREADS = 200
SCANNED_THREADS = 5000
TIMEOUT_SECONDS = 1.0
# Shells insert a completion unquoted, so any other id is offered as its fingerprint.
_PLAIN_WORD = re.compile(r"\w[\w.:/@+-]*")


def complete_thread(ctx: click.Context, _: click.Parameter, prefix: str) -> list[CompletionItem]:
    """Offer the ids and fingerprints that start with `prefix`. Never starts a daemon or fails."""
    invocation = current(ctx)
    try:
        address = invocation.running_address()
        if address is None:
            return []
        with threadd.connect(
            address, namespace=invocation.namespace, timeout=TIMEOUT_SECONDS, retry_for=0
        ) as db:
            threads = [
                thread
                for request in _requests(prefix)
                for page in db.stream(request)
                for thread in page.threads
            ]
    except (threadd.Error, OSError, ValueError):
        return []
    titles = {}
    for thread in threads:
        for name in (thread.id, thread.fingerprint):
            if name.startswith(prefix) and _PLAIN_WORD.fullmatch(name):
                titles[name] = words.title(thread)
                break
    return [CompletionItem(name, help=title) for name, title in titles.items()]


def _requests(prefix: str) -> list[v1.ListRequest]:
    requests = [v1.ListRequest(filter=v1.Filter(contains=prefix), limit=OFFERED_THREADS)]
    if re.fullmatch("[0-9a-f]+", prefix):
        # The daemon cannot filter by fingerprint, so list recent threads and match them here.
        requests.append(v1.ListRequest(limit=SCANNED_THREADS))
    return requests
