"""Completion in the shell, of commands, options and threads."""

import re

import click
from click.shell_completion import CompletionItem, get_completion_class

import threadd
from threadd import v1
from threadd.cli import words
from threadd.cli.invocation import current

OFFERED_THREADS = 200
SCANNED_THREADS = 5000
PATIENCE_SECONDS = 1.0
# Shells insert a completion unquoted, so any other id is offered as its fingerprint.
_PLAIN_WORD = re.compile(r"\w[\w.:/@+-]*")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands and threads in a shell.

    \b
    ~/.bashrc:                    eval "$(threadd completion bash)"
    ~/.zshrc:                     eval "$(threadd completion zsh)"
    ~/.config/fish/config.fish:   threadd completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    program = click.get_current_context().find_root().command
    click.echo(completer(program, {}, "threadd", "_THREADD_COMPLETE").source())


def complete_thread(ctx: click.Context, _: click.Parameter, begun: str) -> list[CompletionItem]:
    """The threads whose id or fingerprint begins so. It starts no daemon, and never fails."""
    invocation = current(ctx)
    try:
        address = invocation.running_address()
        if address is None:
            return []
        with threadd.connect(
            address, namespace=invocation.namespace, timeout=PATIENCE_SECONDS, retry_for=0
        ) as db:
            threads = [
                thread
                for request in _requests(begun)
                for page in db.stream(request)
                for thread in page.threads
            ]
    except (threadd.Error, OSError, ValueError):
        return []
    titles = {}
    for thread in threads:
        for name in (thread.id, thread.fingerprint):
            if name.startswith(begun) and _PLAIN_WORD.fullmatch(name):
                titles[name] = words.title(thread)
                break
    return [CompletionItem(name, help=title) for name, title in titles.items()]


def _requests(begun: str) -> list[v1.ListRequest]:
    requests = [v1.ListRequest(filter=v1.Filter(contains=begun), limit=OFFERED_THREADS)]
    if re.fullmatch("[0-9a-f]+", begun):
        # No filter looks at fingerprints.
        requests.append(v1.ListRequest(limit=SCANNED_THREADS))
    return requests
