"""The tools of `--allow-writes`. They only add: none changes or removes what is stored."""

from typing import Annotated, Literal

from pydantic import Field

from threadd.aio import Turn
from threadd.apps.mcp import replies
from threadd.apps.mcp.read_tools import ThreadName
from threadd.apps.mcp.replies import Reply
from threadd.apps.mcp.threads import Threads

# This author marks the turns that an agent added, whatever role it claims.
_AUTHOR = "mcp"


async def append_turn(
    threads: Threads,
    thread: ThreadName,
    text: Annotated[str, Field(min_length=1)],
    role: Literal["assistant", "user"] = "assistant",
) -> Reply:
    """Add a message to the end of a conversation. Fails while another program holds its lease."""
    chat = await threads.named(thread)
    appended = await chat.append(Turn.new(role=role, text=text, author=_AUTHOR))
    return {"seq": appended.seqs[0]}


async def fork_thread(
    threads: Threads,
    thread: ThreadName,
    at: Annotated[
        int | None, Field(ge=0, description="The seq of the last turn to keep. Default: all.")
    ] = None,
    title: Annotated[str, Field(description="Default: the original's.")] = "",
) -> Reply:
    """Make a new conversation that begins as a copy of this one. The original stays as it is."""
    source = await threads.named(thread)
    fork = await source.fork(at, **replies.without_blanks(title=title))
    return replies.heading(await fork.info())
