"""Writes a Claude Code session as the tool does, and waits for sync to follow."""

import uuid
from datetime import UTC, datetime

from support.clients import wait_until
from support.importing import jsonl, texts, threads


def holds(db, thread_id, *wanted):
    wait_until(lambda: thread_id in threads(db) and texts(db, thread_id) == list(wanted))


def settled(cli):
    """What `sync ls` gives, once nothing waits to be imported."""

    found = []

    def is_settled():
        found[:] = cli("sync", "ls", "--json").objects
        return all(each["state"] in ("following", "missing") for each in found)

    wait_until(is_settled)
    return found


class Session:
    def __init__(self, folder, id=None, cwd="/srv/loom"):
        self.id, self._cwd, self._last = id or str(uuid.uuid4()), str(cwd), None
        self.path = folder / f"{self.id}.jsonl"

    def lines(self, *said, role="user", **message):
        records = []
        for text in said:
            place = {"parentUuid": self._last, "uuid": str(uuid.uuid4()), "sessionId": self.id}
            about = {"type": role, "cwd": self._cwd, "timestamp": datetime.now(UTC).isoformat()}
            records.append(place | about | {"message": {"role": role, "content": text} | message})
            self._last = place["uuid"]
        return jsonl(records)

    def write(self, text):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            file.write(text)
        return self

    def say(self, *said, **message):
        return self.write(self.lines(*said, **message))
