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
from threadd.apps.resumer import context, tools
from threadd.apps.resumer.model import Session, Tool
from threadd.common import atomic
from threadd.common.errors import InvalidInput, quoted
from threadd.formats import files
from threadd.formats.files import logs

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
        elif not self._is_session():
            obstacle = f"is not a session of {tool.label}, or was added to in threadd"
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

    def _is_session(self) -> bool:
        """Whether the tool knows this very history, and by the thread's id."""
        thread, tool = self._thread, self.tool
        if tool is not self._origin or not tool.session_id.fullmatch(thread.id):
            return False
        # A fork has its source's tags. Where the tool has no file to look for, only this tells.
        if tool.files is None and thread.HasField("lineage") and not self._source.is_original:
            return False
        return not any(_was_added_here(turn, tool) for turn in self._source.turns)

    def _existing(self, cwd: str) -> Resumption | None:
        thread, tool = self._thread, self.tool
        bases = list(tool.bases(self._source.turns))
        if all(map(self._is_kept, [thread.id, *bases])):
            return self._resumption(thread.id)
        # A session that spans files points into them by offset, so one file cannot stand for it.
        if bases or tool.path is None or not self._source.turns:
            return None
        data = b"".join(native.write(self._source))
        # The records of a fork name the session that it was forked from.
        if thread.id not in _session_ids(data, tool):
            return None
        path = tool.path(Session(thread.id, cwd, thread.created_at.ToDatetime(UTC), thread.title))
        _create(path, [data])
        return self._resumption(thread.id, path)

    def _is_kept(self, id: str) -> bool:
        tool = self.tool
        return bool(tool.session_id.fullmatch(id) and (tool.files is None or any(tool.files(id))))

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


def _was_added_here(turn: v1.Turn, tool: Tool) -> bool:
    is_message = turn.role != "event" and logs.IMPLIED not in turn.metadata
    return is_message and turn.native.format != tool.name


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
