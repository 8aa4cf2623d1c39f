"""Maps the SDK's session keys to thread ids.

`threadd import` knows no project, so it names a thread after its session alone: the plain id. The
first key to use that id claims it in the thread's metadata, whether or not the thread was imported.
The same session under any other key gets a composite id.
"""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

from threadd import v1
from threadd.aio import Client, InvalidInput, NotFound
from threadd.common import held_leases
from threadd.formats.files import claude_code
from threadd.integrations._history import composite

PROJECT, SESSION, SUBPATH = "claude_project", "claude_session", "claude_subpath"
_COMPOSITE = "claude"


class Key(NamedTuple):
    project: str
    session: str
    # Empty for the session's own transcript.
    subpath: str = ""

    @classmethod
    def of(cls, key: Mapping[str, Any]) -> "Key":
        if not key["session_id"]:
            raise InvalidInput("session_id cannot be empty")
        return cls(key["project_key"], key["session_id"], key.get("subpath") or "")

    @property
    def plain_id(self) -> str:
        """The id that an import of the same transcript gives."""
        folders, _, name = self.subpath.rpartition("/")
        if folders.partition("/")[0] == "subagents" and name.startswith("agent-"):
            return claude_code.subagent_id(self.session, name.removeprefix("agent-"))
        return f"{self.session}/{self.subpath}" if self.subpath else self.session

    @property
    def composite_id(self) -> str:
        session = composite(_COMPOSITE, self.project, self.session)
        return f"{session}/{self.subpath}" if self.subpath else session

    @property
    def metadata(self) -> dict[str, str]:
        pairs = {PROJECT: self.project, SESSION: self.session}
        return pairs | {SUBPATH: self.subpath} if self.subpath else pairs


def key_of(thread: v1.Thread) -> Key | None:
    """The key that has claimed the thread. A fork inherits the metadata, but not the claim."""
    if PROJECT not in thread.metadata:
        return None
    key = Key(*(thread.metadata.get(name, "") for name in (PROJECT, SESSION, SUBPATH)))
    return key if thread.id in (key.plain_id, key.composite_id) else None


def is_only_imported(thread: v1.Thread) -> bool:
    return claude_code.NAME in thread.tags and PROJECT not in thread.metadata


def lease_token(db: Client, thread_id: str) -> str:
    """`ClaudeSDKClient` writes from a task that it starts when it connects, before any lease."""
    return held_leases.token(db, thread_id, any_context=True)


async def locate(db: Client, key: Key) -> tuple[str, v1.Thread | None]:
    """The id of the key's thread, and the thread if it exists."""
    own, plain = await asyncio.gather(_get(db, key.composite_id), _get(db, key.plain_id))
    is_free = plain is None or key_of(plain) == key or is_only_imported(plain)
    # A caller that locks a new session's thread has had to make it first.
    if plain and not (plain.turn_count or key_of(plain)) and lease_token(db, plain.id):
        is_free = True
    if own is None and is_free and not key.plain_id.startswith(f"{_COMPOSITE}/"):
        return key.plain_id, plain
    return key.composite_id, own


async def _get(db: Client, thread_id: str) -> v1.Thread | None:
    try:
        thread: v1.Thread = (await db.call(v1.GetRequest(thread_id=thread_id))).thread
    except NotFound:
        return None
    # Get also matches fingerprints, which do not count here.
    return thread if thread.id == thread_id else None
