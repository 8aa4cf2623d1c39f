"""`mcp`: the server for agents."""

from importlib.util import find_spec

import click

from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.common.errors import needs_extra


@click.command()
@click.option("--allow-writes", is_flag=True, help="Also let the agent append to threads and fork.")
@click.option("--user", metavar="NAME", help="Confine every tool to this user's threads.")
@pass_invocation
def mcp(invocation: Invocation, allow_writes: bool, user: str | None) -> None:
    """Let an agent recall, search and read threads, over MCP.

    The agent's program runs this command, and talks to it on standard input and output.
    """
    if user == "":  # This is more likely an unset variable than a wish for threads with no user.
        raise click.BadParameter("it is empty", param_hint="'--user'")
    # The SDK's first major version, which other packages may have brought, lacks this module.
    if not (find_spec("mcp") and find_spec("mcp.server.mcpserver")):
        raise click.ClickException(needs_extra("the MCP server", "mcp"))
    from threadd.apps.mcp import build_server

    build_server(invocation.address, invocation.namespace, allow_writes, user).run("stdio")
