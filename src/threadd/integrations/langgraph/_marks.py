"""The mark in the metadata of each turn that the saver writes.

A mark is the length and hash of the message list that the turns up to there show. The last turn's
mark is therefore enough to tell whether the list has only grown.
"""

import hashlib
from collections.abc import Sequence

from threadd import v1

KEY = "langgraph.mark"
# The mark of a turn in the middle of a commit, where the turns show no checkpoint's list.
PARTWAY = "-"
# A mark ends in this while the thread has a turn that the graph has yet to take in.
UNSEEN = "+"


def is_own(turn: v1.Turn) -> bool:
    return KEY in turn.metadata


def of_turn(turn: v1.Turn) -> str | None:
    mark = turn.metadata.get(KEY, PARTWAY)
    return None if mark == PARTWAY else mark


def of_list(digests: Sequence[bytes]) -> str:
    return f"{len(digests)}:{hashlib.blake2b(b''.join(digests), digest_size=8).hexdigest()}"


def prefix_length(mark: str | None, digests: Sequence[bytes]) -> int | None:
    """How many of the messages the marked turns show, or None if they show another list."""
    if not mark:
        return None if mark is None else 0
    length = int(mark.partition(":")[0])
    return length if mark.removesuffix(UNSEEN) == of_list(digests[:length]) else None


def is_complete(mark: str | None) -> bool:
    """Whether the graph has all that the turns show."""
    return mark is not None and not mark.endswith(UNSEEN)
