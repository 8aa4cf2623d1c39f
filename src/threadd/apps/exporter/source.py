"""Reads what the export formats need of one thread: its turns, state and artifacts."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import threadd
from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import NotFound
from threadd.formats.files import values
from threadd.formats.files.settings import STATE_KEY
from threadd.formats.messages.fields import Json

_ID_KEYS = ("id", "uuid", "conversation_id", "thread_id")


class Source:
    def __init__(
        self, db: "threadd.Client", thread: v1.Thread, warn: Callable[[str], None]
    ) -> None:
        self._db = db
        self.thread = thread
        self.warn = warn
        self.edit_file: Callable[[bytes], bytes] = lambda data: data
        pages = db.stream(v1.ReadRequest(thread_id=thread.id))
        self.turns: list[v1.Turn] = [turn for page in pages for turn in page.turns]

    @cached_property
    def state(self) -> Json:
        """The thread's own state, without its user's and app's keys."""
        held = self._db.call(v1.GetStateRequest(scope=v1.Scope(thread_id=self.thread.id))).values
        own = sorted(key for key in held if not key.startswith(("user:", "app:")))
        return {key: jsontext.loads(held[key], key, len(held[key])) for key in own}

    @property
    def imported_as(self) -> str:
        """The format that it or an ancestor was imported from. Empty if that held only messages."""
        return values.label(self.state.get(STATE_KEY), "format")

    @property
    def is_original(self) -> bool:
        """Whether it is the thread that was imported, rather than a fork of it."""
        return values.label(self.state.get(STATE_KEY), "id") == self.thread.id

    def rest(self, format: str) -> Json:
        """The imported record without its messages, if it was in `format`. A fork's has its id."""
        rest = self.state[STATE_KEY].get("rest") if self.imported_as == format else None
        if not isinstance(rest, dict):
            return {}
        ids = () if self.is_original else (key for key in _ID_KEYS if values.label(rest, key))
        return rest | dict.fromkeys(ids, self.thread.id)

    def branch_turns(self) -> Iterator[v1.Turn]:
        """The turns of the forks that an import made for the source's other branches."""
        pages = self._db.stream(v1.TreeRequest(thread_id=self.thread.id))
        for fork in [each for page in pages for each in page.relatives if each.HasField("thread")]:
            if fork.id.startswith(f"{self.thread.id}~"):
                for page in self._db.stream(v1.ReadRequest(thread_id=fork.id)):
                    yield from page.turns

    def file(self, artifact_id: str) -> v1.Media | None:
        """An artifact's bytes, type and name; None if it is gone."""
        owner = self._db.thread(self.thread.id, check=False)
        with suppress(NotFound):
            found = owner.artifact_info(artifact_id)
            data = self.edit_file(owner.get_artifact(artifact_id))
            return v1.Media(inline=data, media_type=found.media_type, name=found.name)
        return None

    def left_out(self, count: int, what: str) -> None:
        if count:
            self.warn(f"left out {count:,} {what}")


def put(record: Json, key: str, value: Any) -> None:
    """Set a key, but leave an empty value as the source spelled it: absent, null or empty."""
    if value or record.get(key):
        record[key] = value


def put_times(record: Json, thread: v1.Thread, created_key: str, updated_key: str) -> None:
    """Update a time only if the record has a different one, so that its spelling is kept."""
    for key, time in ((created_key, thread.created_at), (updated_key, thread.updated_at)):
        if values.time(record, key) not in (0, time.ToNanoseconds()):
            record[key] = time.ToJsonString()


def line(record: Any) -> bytes:
    return jsontext.encoded(record) + b"\n"
