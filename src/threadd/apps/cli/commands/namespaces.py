"""`namespaces`: lists the store's namespaces, with what each holds."""

import click

from threadd import v1
from threadd.apps.cli import jsonlines, layout, output, words
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.apps.cli.layout import Column

_COUNTS = {
    "THREADS": "threads",
    "TURNS": "turns",
    "USERS": "users",
    "STATE": "state_keys",
    "RECORDS": "records",
    "ARTIFACTS": "artifacts",
}


@click.command()
@pass_invocation
def namespaces(invocation: Invocation) -> None:
    """List the namespaces, with counts. A token sees only those that it reaches."""
    pages = invocation.db.stream(v1.ListNamespacesRequest())
    found = [namespace for page in pages for namespace in page.namespaces]
    if invocation.json:
        for namespace in found:
            jsonlines.emit(namespace)
        return
    layout.table(
        [Column("NAME", "yellow", share=1), *(Column(title, right=True) for title in _COUNTS)],
        ((it.name, *(words.number(getattr(it, n)) for n in _COUNTS.values())) for it in found),
    )
    if not found:
        output.note("The store is empty.")
    elif not found[-1].name:
        output.note("A namespace without threads or tokens is named only under its --namespace.")
