"""`web`: the viewer for the browser."""

import os
import re
import secrets
import sys
import threading
from importlib.util import find_spec

import click

from threadd.apps.cli import jsonlines, output
from threadd.apps.cli.invocation import Invocation, pass_invocation
from threadd.common.errors import needs_extra

EXTRA = ("jinja2", "linkify_it", "starlette", "uvicorn")


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="Listen here. Default: a free one.",
)
@click.option(
    "--open/--no-open",
    "opens",
    default=None,
    help="Open a browser. Default: when run from a terminal on a desktop.",
)
@pass_invocation
def web(invocation: Invocation, port: int, opens: bool | None) -> None:
    """Read and search threads in a browser.

    The viewer is read-only and listens on 127.0.0.1. The link that it prints holds a key, which
    is new for each run unless THREADD_WEB_KEY sets it.
    """
    if not all(map(find_spec, EXTRA)):
        raise click.ClickException(needs_extra("the viewer", "web"))
    key = os.environ.get("THREADD_WEB_KEY") or secrets.token_urlsafe(16)
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,}", key):
        raise click.UsageError("THREADD_WEB_KEY needs 16 or more letters, digits, - and _")

    import asyncio
    import webbrowser

    import threadd.aio
    from threadd.apps.web import serve

    def announce(link: str, single_use_link: str) -> None:
        if invocation.json:
            jsonlines.emit({"url": link})
        else:
            click.echo(link)
        sys.stdout.flush()
        output.note("Whoever has this link on this machine can read your threads. Ctrl-C stops.")
        if _on_desktop() if opens is None else opens:
            # Use a thread, because some browsers block until they are closed.
            threading.Thread(target=webbrowser.open, args=[single_use_link], daemon=True).start()

    async def run() -> None:
        async with threadd.aio.connect(invocation.address, namespace=invocation.namespace) as db:
            await serve(db, port, key, announce)

    asyncio.run(run())


def _on_desktop() -> bool:
    has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    return bool(has_screen) and output.on_terminal()
