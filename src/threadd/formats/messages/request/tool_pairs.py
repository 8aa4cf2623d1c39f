"""Puts each tool result directly after its call, and gives each call a result and a usable id."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from threadd import v1
from threadd.common.errors import quoted
from threadd.formats.messages import parts
from threadd.formats.messages.request import attachments
from threadd.formats.messages.request.model import Dialect, Fix, Message, Piece, Repairs, Step

NO_RESULT = "The tool call was interrupted, and no result was recorded."
_ORPHAN = "a result with no call was left out"

# Every provider accepts ids and tool names within these rules.
_FORBIDDEN = re.compile("[^A-Za-z0-9_-]")
_LONGEST_ID = 40
_LONGEST_NAME = 64


def is_plain(name: str) -> bool:
    return bool(name) and not _FORBIDDEN.search(name)


def split(message: Message) -> Iterator[Message]:
    """Split a turn into messages that hold either only tool results, or none."""
    kinds = {piece.kind for piece in message.pieces}
    if message.role == "tool" and kinds and kinds <= {"text", "image", "file"}:
        result = parts.tool_result("", "", (piece.part for piece in message.pieces))
        yield Message(message.seq, "tool", [Piece(message.seq, result)])
        return
    role = "user" if message.role == "tool" else message.role
    if "tool_result" not in kinds:
        yield message if role == message.role else replace(message, role=role)
        return
    pieces = message.pieces
    if role != "assistant":
        pieces = sorted(pieces, key=lambda piece: piece.kind != "tool_result")
    for is_result, run in groupby(pieces, lambda piece: piece.kind == "tool_result"):
        yield replace(message, role="tool" if is_result else role, pieces=list(run))


class _Waiting:
    """The calls that await a result. If several share an id, a result goes to the newest."""

    def __init__(self) -> None:
        self._by_id: dict[str, list[tuple[Step, list[Piece]]]] = {}
        self._newest: Step | None = None
        self._in_newest: list[Piece] = []

    def add(self, step: Step, call: Piece) -> None:
        if step is not self._newest:
            self._newest, self._in_newest = step, []
        self._in_newest.append(call)
        if call.call.id:
            replies = self._by_id.setdefault(call.call.id, [])
            if not replies or replies[-1][0] is not step:
                replies.append((step, []))
            replies[-1][1].append(call)

    def claim(self, result: v1.ToolResult, latest: Step | None) -> tuple[Step, Piece] | None:
        """The call that a result answers: by id, or where either has none, by name and order."""
        replies = self._by_id.get(result.call_id, [])
        while replies:
            step, calls = replies[-1]
            if call := next((call for call in calls if call.is_running or not call.partner), None):
                return step, call
            replies.pop()
        if latest is None or latest is not self._newest:
            return None
        for call in self._in_newest:
            has_both_ids = call.call.id and result.call_id
            if not call.partner and not has_both_ids and result.name in ("", call.call.name):
                return latest, call
        return None


def pair(
    messages: Iterable[Message], repairs: Repairs, late: Collection[tuple[int, str]] = ()
) -> list[Step]:
    """Steps in which each call's first result is with it.

    A result that answers no call is left out, unless its seq and call id are in `late`.
    """
    steps: list[Step] = []
    waiting = _Waiting()
    reply = None
    for message in messages:
        if message.role == "tool":
            later = []
            for piece in message.pieces:
                if not (claimed := waiting.claim(piece.part.tool_result, reply)):
                    if (piece.seq, piece.part.tool_result.call_id) in late:
                        later.append(piece)
                    else:
                        repairs.add(piece.seq, Fix.ORPHAN_RESULT, _ORPHAN)
                    continue
                step, call = claimed
                call.is_running = piece.part.tool_result.is_running
                piece.is_late = bool(call.partner) or step is not reply
                if call.partner:
                    piece.partner = call
                    later.append(piece)
                    continue
                _answer(step, call, message, piece)
                if step is not steps[-1]:
                    repairs.add(piece.seq, Fix.MOVED_RESULT, "a result was moved to its call")
                if step is not reply:
                    repairs.note_change(piece.seq)
            if later:
                steps.append(Step([replace(message, pieces=later)]))
        elif message.role == "assistant":
            if reply is None or reply is not steps[-1] or reply.results:
                steps.append(reply := Step([]))
            reply.messages.append(message)
            for call in message.of_kind("tool_call"):
                waiting.add(reply, call)
        else:
            steps.append(Step([message]))
    return steps


def _answer(step: Step, call: Piece, message: Message, result: Piece) -> None:
    call.partner, result.partner = result, call
    last = step.results[-1] if step.results else None
    if last is None or last.seq != message.seq or last.native is not message.native:
        step.results.append(replace(message, pieces=[]))
    step.results[-1].pieces.append(result)


def answer_all(steps: Iterable[Step], repairs: Repairs) -> Iterator[Step]:
    """The steps, with a failure as the result of each call that has none."""
    for step in steps:
        calls = step.calls
        afterwards: list[Message] = []
        if calls and not step.results:
            # What the assistant said after an interrupted call is a new reply.
            while not step.messages[-1].of_kind("tool_call"):
                afterwards.append(step.messages.pop())
        for call in calls:
            if not call.partner:
                failure = v1.Part(tool_result=v1.ToolResult(text=NO_RESULT, is_error=True))
                _answer(step, call, Message(call.seq, "tool", []), Piece(call.seq, failure))
                detail = f"the call to {quoted(call.call.name)} had no result, and got a failure"
                repairs.add(call.seq, Fix.UNANSWERED_CALL, detail)
        yield step
        if afterwards:
            yield Step(afterwards[::-1])


def spell_out_later_results(
    steps: Sequence[Step], dialect: Dialect, ready: Callable[[Piece], v1.Part], repairs: Repairs
) -> None:
    """Make a user's message of each result that cannot go as one. `ready` prepares its media."""
    for step in steps:
        if step.role == "tool":
            [message] = step.messages
            if dialect.takes_later_results and all(piece.partner for piece in message.pieces):
                continue
            said = []
            for piece in message.pieces:
                result = (ready(piece) if piece.own else piece.part).tool_result
                call = f"the call to {piece.call.name}" if piece.partner else "an earlier call"
                text = f"[Later result of {call}]\n{result.text}"
                said += [v1.Part(text=text), *attachments.parts_of(result)]
                repairs.add(piece.seq, Fix.LATER_RESULT, "a call's later result was sent as text")
            step.messages = [Message(message.seq, "user", [Piece(message.seq, p) for p in said])]


def name_calls(steps: Sequence[Step], dialect: Dialect, repairs: Repairs) -> None:
    """Replace the ids and tool names that the provider would refuse."""
    used: set[str] = set()
    attempts: Counter[str] = Counter()
    for step in steps:
        in_reply: set[str] = set()
        for piece in step.calls:
            call = piece.call
            call_id, name = call.id, call.name
            if piece.own is None:
                keep = is_plain(call_id) and len(call_id) <= _LONGEST_ID and call_id not in used
            else:
                keep = call_id not in in_reply and dialect.keeps_id(call_id, call_id in used)
                keep = keep and len(call_id) <= dialect.longest_id
            if not keep:
                call_id = _fresh_id(call.id, used, attempts)
                repairs.add(piece.seq, Fix.CALL_ID, f"call id {quoted(call.id)} became {call_id}")
            if piece.own is None or not name:
                name = _FORBIDDEN.sub("_", name)[:_LONGEST_NAME] or "unnamed"
            if name != call.name:
                repairs.add(piece.seq, Fix.TOOL_NAME, f"tool {quoted(call.name)} became {name}")
            if (call_id, name) != (call.id, call.name):
                piece.part = parts.tool_call(call_id, name, call.arguments)
            if call_id:
                used.add(call_id)
                in_reply.add(call_id)


def _fresh_id(old: str, used: set[str], attempts: Counter[str]) -> str:
    """Make an id from earlier calls only, so that it stays stable and the provider's cache hits."""
    stem = _FORBIDDEN.sub("_", old)[: _LONGEST_ID - 8] or "call"
    while True:
        attempts[stem] += 1
        if (fresh := f"{stem}_{attempts[stem]}") not in used:
            return fresh
