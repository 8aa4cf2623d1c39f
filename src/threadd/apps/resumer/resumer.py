"""Chooses the session to open: the tool's own file, that file put back, or a new one."""

import io
import os
import tempfile
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import threadd
from threadd import v1
from threadd.apps.exporter import native
from threadd.apps.exporter.source import Source, line
from threadd.apps.resumer import context, kept, tools
from threadd.apps.resumer.model import Session, Tool
from threadd.common import atomic
from threadd.common.errors import InvalidInput, quoted
from threadd.formats import files

_ELSEWHERE = f"give --in {' or --in '.join(tools.TARGETS)} to continue it there"


@dataclass(frozen=True)
class Resumption:
    session_id: str
    command: list[str]
    # The file that had to be written, if any.
    written: Path | None = None


class Resumer:
    def __init__(
        self,
        db: "threadd.Client",
        thread: v1.Thread,
        target: str | None,
        warn: Callable[[str], None],
    ) -> None:
        self._db, self._thread, self._warn = db, thread, warn
        self._origin = tools.of(thread)
        tool = tools.TARGETS[target] if target else self._origin
        if tool is None:
            raise self._refusal("is no session of a coding tool")
        if not tool.command:
            raise self._refusal(
                f"is from {tool.label}, which has no command to resume a session by its id"
            )
        self.tool: Tool = tool

    def prepare(self, cwd: str, at: int | str | None = None) -> Resumption:
        """Make sure that the tool has a session to open in `cwd`. `at` is a seq or a turn's id."""
        tool = self.tool
        if at is not None:
            obstacle = f"is from {tool.label}, for which threadd cannot write part of a session"
        elif difference := self._difference():
            obstacle = difference
        elif found := self._existing(cwd):
            return found
        else:
            obstacle = f"is not among the sessions that {tool.label} has here"
        if tool.writer is None:
            raise self._refusal(obstacle)
        return self._new(cwd, at)

    @cached_property
    def _source(self) -> Source:
        return Source(self._db, self._thread, self._warn)

    def _difference(self) -> str | None:
        """Why the tool does not know this very history by the thread's id. None if it does."""
        thread, tool = self._thread, self.tool
        if tool is self._origin and thread.id.startswith(files.values.DERIVED):
            return f"was imported from a file that has no session id of {tool.label}"
        # A fork has its source's tags. Where the tool has no file to look for, only this tells.
        is_fork = tool.files is None and thread.HasField("lineage") and not self._source.is_original
        if tool is not self._origin or not tool.session_id.fullmatch(thread.id) or is_fork:
            return f"is not a session of {tool.label}"
        if any(kept.is_message(t) and t.native.format != tool.name for t in self._source.turns):
            return f"was added to in threadd, and {tool.label} lacks those turns"
        return None

    def _existing(self, cwd: str) -> Resumption | None:
        thread, tool = self._thread, self.tool
        if tool.files is None:
            return self._resumption(thread.id)
        assert tool.path
        path = tool.path(Session(thread.id, cwd, thread.created_at.ToDatetime(UTC), thread.title))
        everywhere = sorted(tool.files(thread.id))
        found = [
            each for each in everywhere if each.parent == path.parent or not tool.is_by_project
        ]
        found = list(filter(Path.exists, found))
        bases = list(tool.bases(self._source.turns))
        if found and self._are_cut(found):
            self._warn(f"{found[-1]} lacks some of the thread's messages, so a new session is used")
            return None if tool.writer else self._renamed(cwd)
        if found and all(map(self._is_kept, bases)):
            return self._resumption(thread.id)
        # A session that spans files points into them by offset, so one file cannot stand for it.
        if bases:
            return None
        # Another project's file may be newer than the thread.
        whole = [each for each in everywhere if each.is_file() and not self._are_cut([each])]
        if whole:
            newest = max(whole, key=lambda each: each.stat().st_mtime_ns)
            path, data = path.with_suffix(newest.suffix), newest.read_bytes()
        elif not (data := self._log()):
            return None
        _create(path, [data])
        return self._resumption(thread.id, path)

    def _are_cut(self, paths: list[Path]) -> bool:
        return kept.are_cut(paths, self.tool.name, self._thread.id, self._source.turns)

    def _is_kept(self, id: str) -> bool:
        tool = self.tool
        paths = tool.files(id) if tool.files and tool.session_id.fullmatch(id) else ()
        return any(path.is_file() and path.stat().st_size for path in paths)

    def _log(self) -> bytes:
        """The session's file, from the stored records. Empty if they are not this session's."""
        data = b"".join(native.write(self._source)) if self._source.turns else b""
        # The records of a fork name the session that it was forked from.
        return data if self._thread.id in _session_ids(data, self.tool) else b""

    def _renamed(self, cwd: str) -> Resumption | None:
        """The stored records as a new session, for a tool that has no writer."""
        assert self.tool.path
        if not (data := self._log()):
            return None
        session = Session(str(uuid.uuid4()), cwd, datetime.now(UTC), self._thread.title)
        data = data.replace(f'"{self._thread.id}"'.encode(), f'"{session.id}"'.encode())
        _create(path := self.tool.path(session), [data])
        return self._resumption(session.id, path)

    def _new(self, cwd: str, at: int | str | None) -> Resumption:
        tool = self.tool
        assert tool.writer
        assert tool.path
        request = context.request(self._db, self._thread.id, tool.writer.format, at)
        if not any(request.get(key) for key in ("messages", "input")):
            where = "" if at is None else f" up to turn {at}"
            raise InvalidInput(f"thread {quoted(self._thread.id)} has no message{where}")
        session = Session(str(uuid.uuid4()), cwd, datetime.now(UTC), self._thread.title)
        # Another coding tool's system prompt is about tools and permissions that are not there.
        records = tool.writer.records(session, request, self._origin in (None, tool))
        _create(path := tool.path(session), map(line, records))
        return self._resumption(session.id, path)

    def _resumption(self, session_id: str, written: Path | None = None) -> Resumption:
        command = [argument.format(id=session_id) for argument in self.tool.command]
        return Resumption(session_id, command, written)

    def _refusal(self, cause: str) -> InvalidInput:
        return InvalidInput(f"thread {quoted(self._thread.id)} {cause}; {_ELSEWHERE}")


def _session_ids(data: bytes, tool: Tool) -> list[str]:
    results = files.read(
        files.split(io.BufferedReader(io.BytesIO(data))), files.Origin(), tool.name
    )
    return [result.id for result in results if isinstance(result, files.Conversation)]


def _create(path: Path, chunks: Iterable[bytes]) -> None:
    """Write a whole file that only its owner may read. A link, unlike a rename, replaces none."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(prefix=".threadd-", suffix=".partial", dir=path.parent) as new:
        new.writelines(chunks)
        new.flush()
        atomic.sync_descriptor(new.fileno())
        try:
            os.link(new.name, path)
        except FileExistsError:
            raise InvalidInput(f"{path} is in the way, and is left as it is") from None
