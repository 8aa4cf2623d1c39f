"""Thread ids for conversations whose source gives none.

An id made from a whole conversation would change as it grows, and one made from its file would
change as that moves. So a conversation tries the id that stands for its opening, then the id for
one turn more, and so on. It takes the first that is free or holds an earlier or later version of
it, unless another conversation of the same file has that one.
"""

import sqlite3
from collections.abc import Iterator

from threadd.formats.files import Conversation, values


def candidates(conversation: Conversation) -> list[str]:
    if conversation.id:
        return [conversation.id]
    turns = conversation.turns
    opening = next((n for n, turn in enumerate(turns) if turn.role == "user"), len(turns) - 1)
    return [turn.id for turn in turns[opening:]] or [values.DERIVED + values.digest()]


class Claims:
    """The ids taken by each file's conversations. They are in SQLite, as there may be many."""

    def __init__(self, scratch: sqlite3.Connection) -> None:
        self._scratch = scratch
        scratch.execute(
            "CREATE TABLE claims (file, id, times, PRIMARY KEY (file, id)) WITHOUT ROWID"
        )

    def claim(self, file: int, thread_id: str) -> int:
        """Record a claim, and return how many times the file has claimed this id."""
        times: int = self._scratch.execute(
            "INSERT INTO claims VALUES (?, ?, 1)"
            " ON CONFLICT (file, id) DO UPDATE SET times = times + 1 RETURNING times",
            (file, thread_id),
        ).fetchall()[0][0]
        return times

    def unclaimed(self, file: int, ids: list[str]) -> Iterator[str]:
        query = "SELECT 1 FROM claims WHERE file = ? AND id = ?"
        return (id for id in ids if not self._scratch.execute(query, (file, id)).fetchone())
