"""Context: the system prompt and the newest turns that fit a budget, as a model's request."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import NotFound
from threadd.common.limits import MIB, exceeded
from threadd.daemon.core import artifacts, owners, threads
from threadd.daemon.core.context.backlog import REACH, Backlog, Ranges
from threadd.daemon.core.context.estimate import Weight, weigh
from threadd.daemon.core.store import Store
from threadd.daemon.storage.engine import Reader, T
from threadd.daemon.storage.rows_pb2 import ThreadRow
from threadd.formats import messages
from threadd.formats.messages.media import media_in

# A request with more parts or bytes than these is written off the event loop.
_INLINE_PARTS, _INLINE_BYTES = 1000, MIB


def handler(store: Store) -> Callable[[str, v1.ContextRequest], Awaitable[v1.ContextResponse]]:
    return partial(build, store)


async def build(store: Store, namespace: str, request: v1.ContextRequest) -> v1.ContextResponse:
    messages.check_format(request.format)
    thread = await store.read(threads.load, namespace, request.thread_id)
    with store.pins.segment(thread.tip):
        window = _Window(store, thread, request)
        await window.choose()
        is_large = window.is_large()
        reply, turns, artifact_ids = await _run(window.arrange, is_large)
        files = await window.load_artifacts(artifact_ids)

    def write() -> None:
        fields, repairs = messages.to_request(request.format, turns, files.get)
        reply.request = _dumps_in_pieces(fields) if is_large else jsontext.dumps(fields)
        reply.repairs.extend(repairs)

    await _run(write, is_large)
    reply.head = threads.head(thread)
    _check_size(store, reply.ByteSize())
    return reply


class _Window:
    """Reads back from the end of a history until the budget is spent."""

    def __init__(self, store: Store, thread: ThreadRow, request: v1.ContextRequest) -> None:
        self._store = store
        self._owner = owners.of_thread(thread)
        self._format = request.format
        self._max_tokens = request.max_tokens or math.inf
        self._max_turns = request.max_turns or math.inf
        self._backlog = Backlog(store, thread)
        self._unread = self._backlog.newest_first()
        self._prompt: list[v1.Turn] = []
        # The oldest turn to send after the prompt.
        self._first_seq = 0
        # The parts that were read so far. Each turn counts as one more.
        self._parts = 0
        # The turns that were read so far, newest first.
        self._read: list[v1.Turn] = []
        self._weights: dict[int, Weight] = {}
        self._artifacts: dict[str, v1.Artifact | None] = {}

    async def choose(self) -> None:
        self._prompt = await self._backlog.system_prompt()
        for turn in self._prompt:
            await self._weigh(turn)
        fitting = await self._read_budget(self._weight_of(self._prompt))
        self._first_seq = await self._start(fitting)

    def is_large(self) -> bool:
        weights = self._weights.values()
        return self._parts > _INLINE_PARTS or sum(each.bytes for each in weights) > _INLINE_BYTES

    def arrange(self) -> tuple[v1.ContextResponse, list[v1.Turn], set[str]]:
        """A reply that says what was chosen, the turns to send in order, and their artifacts."""
        start = self._first_seq
        kept = [turn for turn in self._read if turn.seq >= start]

        summaries = {seq: ends for seq, ends in self._backlog.summaries.items() if seq >= start}
        replaced = Ranges()
        for ends in summaries.values():
            replaced.add(*ends)
        # A summary goes where the first of its turns was.
        kept.sort(key=lambda turn: (summaries.get(turn.seq, (turn.seq,))[0], -turn.seq))
        turns = self._prompt + kept
        tokens, size = self._weight_of(turns)
        _check_size(self._store, size)
        reply = v1.ContextResponse(
            estimated_tokens=tokens,
            omitted=_ranges(replaced.gaps(self._backlog.start, start - 1)),
            replaced=_ranges(replaced),
            over_budget=tokens > self._max_tokens or len(kept) > self._max_turns,
        )
        return reply, turns, {media.artifact_id for turn in turns for media in media_in(turn)}

    async def _read_budget(self, prompt: Weight) -> int:
        """Read until a turn does not fit, and return how many did."""
        tokens, size = prompt
        while turn := await self._read_one():
            weight = self._weights[turn.seq]
            tokens, size = tokens + weight.tokens, size + weight.bytes
            if tokens > self._max_tokens or len(self._read) > self._max_turns:
                return len(self._read) - 1
            _check_size(self._store, size)
        return len(self._read)

    async def _start(self, fitting: int) -> int:
        """The first seq to send: that of the oldest exchange that fits, or else of the newest."""
        if fitting == len(self._read):
            return self._backlog.start
        too_old = self._read[fitting].seq
        room = self._store.limits.max_request_bytes
        stride, has_more, is_out_of_reach = 4, True, False
        while True:
            start, is_settled = self._cut_after(too_old)
            if is_settled or not has_more:
                # If the history can be cut nowhere, all that was read is one exchange.
                return start or self._backlog.start
            if is_out_of_reach:
                return start or min(too_old + 1, self._read[0].seq)
            for _ in range(stride):
                if (turn := await self._read_one()) is None:
                    has_more = False
                    break
                room -= self._weights[turn.seq].bytes
                if is_out_of_reach := room < 0 or len(self._read) - fitting >= REACH:
                    break
            stride *= 4

    def _cut_after(self, too_old: int) -> tuple[int, bool]:
        """The best start among the turns read, or 0, and whether older turns cannot change it."""
        starts, orphan = messages.cuts(self._read[::-1])
        newest = next((turn.seq for turn in self._read if not _is_moved(turn)), 0)
        # The oldest turn that was read may belong with the one before it.
        starts = [seq for seq in starts if self._read[-1].seq < seq <= newest]
        start = next((seq for seq in starts if seq > too_old), starts[-1] if starts else 0)
        return start, orphan < start

    async def _read_one(self) -> v1.Turn | None:
        if turn := await anext(self._unread, None):
            await self._weigh(turn)
            self._read.append(turn)
        return turn

    async def _weigh(self, turn: v1.Turn) -> None:
        if turn.native.format != self._format:
            turn.ClearField("native")
        for media in media_in(turn):
            if media.artifact_id and media.artifact_id not in self._artifacts:
                found = await self._store.read(_find_artifact, self._owner, media.artifact_id)
                self._artifacts[media.artifact_id] = found
        self._parts += 1 + len(turn.parts)
        self._weights[turn.seq] = weigh(turn, self._format, self._artifacts)

    def _weight_of(self, turns: Sequence[v1.Turn]) -> Weight:
        weights = [self._weights[turn.seq] for turn in turns]
        return Weight(sum(each.tokens for each in weights), sum(each.bytes for each in weights))

    async def load_artifacts(self, artifact_ids: Iterable[str]) -> dict[str, v1.Media]:
        files = {}
        for artifact_id in artifact_ids:
            if found := self._artifacts.get(artifact_id):
                pieces = self._store.engine.blobs.read(bytes.fromhex(found.sha256))
                content = b"".join([piece async for piece in pieces])
                files[artifact_id] = v1.Media(
                    inline=content, media_type=found.media_type, name=found.name
                )
        return files


async def _run(work: Callable[[], T], is_large: bool) -> T:
    return await asyncio.to_thread(work) if is_large else work()


def _dumps_in_pieces(fields: Mapping[str, Any]) -> str:
    """As `jsontext.dumps`, one message at a time, since the encoder never lets go of the GIL."""
    dumps = jsontext.dumps
    members = (
        f"{dumps(name)}:[{','.join(map(dumps, value))}]"
        if isinstance(value, list)
        else f"{dumps(name)}:{dumps(value)}"
        for name, value in fields.items()
    )
    return f"{{{','.join(members)}}}"


def _is_moved(turn: v1.Turn) -> bool:
    """Whether the turn is a summary that is sent before turns that are older than it."""
    return turn.HasField("replaces") and turn.replaces.last + 1 < turn.seq


def _find_artifact(txn: Reader, owner: owners.Owner, artifact_id: str) -> v1.Artifact | None:
    try:
        return artifacts.reach(txn, owner, artifact_id)
    except NotFound:
        return None


def _ranges(pairs: Iterable[tuple[int, int]]) -> list[v1.Range]:
    return [v1.Range(first=first, last=last) for first, last in pairs]


def _check_size(store: Store, size: int) -> None:
    if size > (allowed := store.limits.max_request_bytes):
        problem = "the context is too large for one reply without a lower max_tokens or max_turns"
        raise exceeded("max_request_bytes", allowed, problem)
