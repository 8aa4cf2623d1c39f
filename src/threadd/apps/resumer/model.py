"""What the resumer knows about a tool."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from threadd import v1
from threadd.formats.messages.fields import Json

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class Session:
    id: str
    cwd: str
    started: datetime
    title: str

    @property
    def timestamp(self) -> str:
        """`started`, which is in UTC, as JavaScript writes it."""
        return self.started.isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(frozen=True)
class Writer:
    """Writes a new session from a model's request."""

    # The message format of the request.
    format: str
    # Its last argument says whether to keep the system prompt.
    records: Callable[[Session, Json, bool], Iterable[Json]]


@dataclass(frozen=True)
class Tool:
    # The tag that the importer gives its threads.
    name: str
    label: str
    # What resumes a session, with `{id}` in one argument. It is empty if the tool has no command.
    command: tuple[str, ...] = ()
    # Only such an id goes into the command or a path, so it must not be able to start with a dash,
    # or to hold a slash or a wildcard.
    session_id: re.Pattern[str] = UUID
    # The files that hold the session with this id. None for a tool that keeps a database.
    files: Callable[[str], Iterable[Path]] | None = None
    # Where the session's log belongs. None if one cannot be put back.
    path: Callable[[Session], Path] | None = None
    # Whether the tool looks for a session only in the folder of that path.
    is_by_project: bool = False
    writer: Writer | None = None
    # The ids of the other logs in which a session with these turns begins.
    bases: Callable[[Iterable[v1.Turn]], Iterable[str]] = lambda _: ()


def folder(variable: str, default: str | Path) -> Path:
    """A tool's own folder: the one in an environment variable, or else one in the home."""
    return Path(os.environ.get(variable) or Path.home() / default).expanduser().absolute()
