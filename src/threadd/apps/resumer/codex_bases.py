"""Rollouts that lack their start, and point into another file with `history_base`.

Codex writes one for a fork, and for what follows an undo.
"""

from collections.abc import Iterator, Sequence

from threadd import v1
from threadd.formats.files import codex, values
from threadd.formats.messages.fields import Json


def bases(turns: Sequence[v1.Turn]) -> Iterator[Json]:
    for record in _records(turns, b'"history_base"'):
        payload = record.get("payload")
        if isinstance(payload, dict) and isinstance(base := payload.get("history_base"), dict):
            yield base


def needs_source(turns: Sequence[v1.Turn]) -> bool:
    """Whether the context of these turns starts in the thread that they were forked from."""
    compactions = (each.get("type") == "compacted" for each in _records(turns, b'"compacted"'))
    return any(bases(turns[:1])) and not any(compactions)


def last_shared(fork: Sequence[v1.Turn], source: Sequence[v1.Turn]) -> int | None:
    """The seq of the source's turn after which the fork starts."""
    end = next(bases(fork[:1])).get("end_ordinal_exclusive")
    forked = fork[0].created_at.ToNanoseconds()
    # An undo in the source uses line numbers again, so the latest use before the fork counts.
    for turn in reversed(source):
        if turn.created_at.ToNanoseconds() <= forked:
            ordinals = (record.get("ordinal") for record in _records([turn], b'"ordinal"'))
            if any(type(ordinal) is int and ordinal + 1 == end for ordinal in ordinals):
                return int(turn.seq)
    return None


def _records(turns: Sequence[v1.Turn], word: bytes) -> Iterator[Json]:
    """The lines that have this word. Only those are parsed."""
    for turn in turns:
        has_word = turn.native.format == codex.NAME and word in turn.native.data
        if has_word and isinstance(record := values.record_of(turn), dict):
            yield record
