"""The `threadd` command."""

import click

from threadd._version import __version__
from threadd.apps.cli.invocation import shared_options
from threadd.apps.cli.program import Program

# Each is `module:attribute` in the package `commands`, imported only when it is run or listed.
COMMANDS = {
    "Find and read": {
        "ls": "ls:ls",
        "search": "search:search",
        "recall": "recall:recall",
        "show": "show:show",
        "watch": "watch:watch",
        "tree": "tree:tree",
        "diff": "tree:diff",
        "context": "context:context",
        "resume": "resume:resume",
        "usage": "usage:usage",
        "web": "web:web",
        "mcp": "mcp:mcp",
    },
    "Change": {
        "new": "edit:new",
        "append": "append:append",
        "enqueue": "append:enqueue",
        "annotate": "annotate:annotate",
        "edit": "edit:edit",
        "fork": "edit:fork",
        "rm": "rm:rm",
        "erase": "rm:erase",
        "redact": "redact:redact",
        "secrets": "secrets:secrets",
        "state": "state:state",
        "artifact": "artifact:artifact",
    },
    "Move data": {
        "import": "import_:import_",
        "sync": "sync:sync",
        "export": "export:export",
    },
    "Set up and run": {
        "serve": "serve:serve",
        "status": "status:status",
        "stop": "status:stop",
        "token": "token:token",
        "completion": "completion:completion",
    },
    "Look after the store": {
        "namespaces": "namespaces:namespaces",
        "verify": "admin:verify",
        "backup": "admin:backup",
        "restore": "admin:restore",
        "compact": "admin:compact",
    },
}


@click.group("threadd", cls=Program, sections=COMMANDS)
@click.version_option(__version__, message="threadd %(version)s")
@shared_options
def main() -> None:
    """Keep, search and share the conversations of AI agents.

    The local daemon starts by itself when a command needs it. THREAD is a thread's id or its
    fingerprint, the short handle that `ls` prints. To read a thread, the start of its id will do.
    """
