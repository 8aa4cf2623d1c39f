"""Makes passages: loads the turns around each centre, cuts the long ones, and writes the text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from threadd import v1
from threadd.common.limits import KIB
from threadd.common.search.highlight import Highlighter, edge
from threadd.common.search.query import Query
from threadd.daemon.core import codec, integrity, threads
from threadd.daemon.core.context import estimate
from threadd.daemon.core.turns import history
from threadd.daemon.search.recall.scoring import Centre, Shape
from threadd.daemon.search.sources import Source
from threadd.daemon.search.text import content
from threadd.daemon.search.text.index import Index
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import TurnRow

_MOST_EVENTS = 64  # The search for a neighbour passes at most this many events.
# A turn that is larger, with its images and its native bytes, is given as its text alone.
_WHOLE_TURN_BYTES = 64 * KIB
_NAME_CHARACTERS = 100
# The search for the reply that follows a match passes at most this many tool calls and results.
_MOST_TOOL_TURNS = 4
# The characters kept of the centre and of each neighbour. A tight budget takes the later pairs.
_ROOMS = ((2000, 800), (1000, 300), (1000, 0), (400, 0), (150, 0))
# A match by meaning is known only to be within a piece of the turn, which the last pairs would cut.
_ROOMS_BY_MEANING = _ROOMS[:3]


@dataclass
class _Said:
    turn: v1.Turn
    text: str
    highlighter: Highlighter
    # The offset in `text` of what is nearest in meaning.
    nearest: int

    def excerpt(self, room: int) -> str:
        return self.text if len(self.text) <= room else _excerpt(self.text, self._match, room)

    @cached_property
    def first_word(self) -> int | None:
        """Where the question's words match best, if any does."""
        return self.highlighter.best_start(self.text)

    @property
    def _match(self) -> int:
        return self.nearest if self.first_word is None else self.first_word


def load(txn: Reader, centre: Centre, neighbours: int) -> Source[Centre] | None:
    row, seq = threads.if_sound(txn, centre.uid), centre.seq
    if row is None or (seq and not history.holds(txn, row, centre.owner, seq)):
        return None
    reach = neighbours + _MOST_EVENTS
    first, last = max(seq - reach, 1), min(seq + reach, row.info.turn_count)
    before = _messages(history.rows(txn, row.tip, first, seq - 1, reverse=True), neighbours)
    count = 1 + neighbours + (_MOST_TOOL_TURNS if neighbours else 0)
    onward = _messages(history.rows(txn, row.tip, max(seq, 1), last), count)
    return Source(centre, threads.describe(row, txn.now), before[::-1] + onward)


def _messages(rows: Iterator[tuple[int, TurnRow]], count: int) -> list[tuple[int, TurnRow]]:
    return list(islice((pair for pair in rows if not pair[1].is_event), count))


def make(
    _: Index, sources: Sequence[Source[Centre]], question: Query, tokens: int, shape: Shape
) -> list[v1.Passage]:
    """The passages that fit in `tokens`, without their ranks. This runs in the worker."""
    highlighter, passages = Highlighter(question), []
    for source in sources:
        said = list(_around(_decoded(source, highlighter), source.ranked.seq, shape))
        forms = (_passage(source, said, *rooms) for rooms in _rooms(said, source.ranked.seq))
        if passage := next((form for form in forms if form.estimated_tokens <= tokens), None):
            passages.append(passage)
            tokens -= passage.estimated_tokens
    return passages


def _around(said: Iterator[_Said], centre: int, shape: Shape) -> Iterator[_Said]:
    """The centre and its neighbours. If those end amid tool traffic, also the reply after it."""
    left = 1 + shape.neighbours
    for one in said:
        yield one
        if not (left := left - (one.turn.seq >= centre)):
            break
    # With several passages for a thread, that reply may be in another.
    if not left and shape.per_thread == 1 and _is_tool_traffic(one.turn):
        reply = next((later for later in said if not _is_tool_traffic(later.turn)), None)
        if reply is not None and reply.turn.role == "assistant":
            yield reply


def _is_tool_traffic(turn: v1.Turn) -> bool:
    return any(part.WhichOneof("kind") in ("tool_call", "tool_result") for part in turn.parts)


def _rooms(said: list[_Said], centre: int) -> Iterator[tuple[int, int]]:
    yield from _ROOMS_BY_MEANING
    if all(one.first_word is not None for one in said if one.turn.seq == centre):
        yield from _ROOMS[len(_ROOMS_BY_MEANING) :]


def _decoded(source: Source[Centre], highlighter: Highlighter) -> Iterator[_Said]:
    for seq, row in source.turns:
        # A turn may have been damaged after it was indexed. Read and `verify` report that.
        if (turn := integrity.unless_damaged(codec.decode_turn, seq, row)) is not None:
            text, _weight = content.searchable(turn)
            nearest = source.ranked.start if seq == source.ranked.seq else 0
            yield _Said(turn, text, highlighter, nearest)


def _passage(
    source: Source[Centre], said: list[_Said], room: int, neighbours_room: int
) -> v1.Passage:
    centre, thread = source.ranked, source.thread
    passage = v1.Passage(thread=thread, score=centre.score, seq=centre.seq)
    when, lines = thread.created_at, []
    if not centre.seq and thread.summary:
        lines.append(_line("summary", _excerpt(thread.summary, 0, room)))
    for one in said:
        turn = one.turn
        is_centre = turn.seq == centre.seq
        if not (is_centre or neighbours_room):
            continue
        shown = one.excerpt(room if is_centre else neighbours_room)
        if shown == one.text and turn.ByteSize() <= _WHOLE_TURN_BYTES:
            passage.turns.append(turn)
        else:
            passage.turns.append(_as_text(turn, shown))
            passage.excerpted.append(turn.seq)
        if is_centre:
            when = turn.created_at
        if shown:
            lines.append(_line(turn.author or turn.role, shown))
    title = "" if thread.title_generated else f": {_name(thread.title)}"
    heading = f"[{when.ToDatetime().date()}, thread {_name(thread.id)}{title}]"
    passage.text = "\n".join([heading, *lines])
    as_turn = v1.Turn(parts=[v1.Part(text=passage.text)])
    passage.estimated_tokens = estimate.weigh(as_turn, "").tokens
    return passage


def _as_text(turn: v1.Turn, text: str) -> v1.Turn:
    kept = {name: getattr(turn, name) for name in ("seq", "id", "role", "author", "created_at")}
    return v1.Turn(parts=[v1.Part(text=text)], **kept)


def _excerpt(text: str, match: int, room: int) -> str:
    """About `room` characters, from a little before the match."""
    if len(text) <= room:
        return text
    start = edge(text, min(match - room // 8, len(text) - room))
    end = edge(text, start + room)
    return "…" * (start > 0) + text[start:end].strip() + "…" * (end < len(text))


def _line(speaker: str, text: str) -> str:
    """Later lines are indented, so that no text can pose as a heading or as another speaker."""
    return f"{_name(speaker)}: " + "\n  ".join(text.splitlines())


def _name(text: str) -> str:
    return " ".join(text[:_NAME_CHARACTERS].split())
