"""The `threadd` command."""

import click

from threadd._version import __version__
from threadd.cli.invocation import shared_options
from threadd.cli.program import Program

# Each is `module:attribute` in this package, imported only when it is run or listed.
COMMANDS = {
    "Find and read": {
        "ls": "listing:ls",
        "search": "searching:search",
        "show": "showing:show",
        "watch": "watching:watch",
        "tree": "family:tree",
        "diff": "family:diff",
        "context": "context:context",
        "usage": "usage:usage",
        "web": "web:web",
        "mcp": "mcp:mcp",
    },
    "Change": {
        "new": "editing:new",
        "append": "appending:append",
        "edit": "editing:edit",
        "fork": "editing:fork",
        "rm": "removing:rm",
        "state": "state:state",
        "artifact": "artifacts:artifact",
    },
    "Move data": {
        "import": "importing:import_",
        "export": "exporting:export",
    },
    "Set up and run": {
        "serve": "serve:serve",
        "status": "daemon:status",
        "stop": "daemon:stop",
        "token": "tokens:token",
        "completion": "completion:completion",
    },
    "Look after the store": {
        "verify": "operations:verify",
        "backup": "operations:backup",
        "restore": "operations:restore",
        "compact": "operations:compact",
    },
}


@click.group("threadd", cls=Program, sections=COMMANDS)
@click.version_option(__version__, message="threadd %(version)s")
@shared_options
def main() -> None:
    """Keep, search and share the conversations of AI agents.

    The local daemon starts by itself when a command needs it. THREAD is a thread's id or its
    fingerprint, the short handle that `ls` prints.
    """
