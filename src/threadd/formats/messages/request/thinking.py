"""Which of Anthropic's thinking blocks may be sent back.

A block's signature covers the system prompt and every message before it, and names the block that
came before it. So once the start of the request differs from what a block was written under, that
block is refused. Blocks may be removed only from the oldest on.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from threadd import v1
from threadd.formats.messages.anthropic import REDACTED_THINKING
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request import directives, links, prefixes
from threadd.formats.messages.request.model import Fix, Message, Piece, Repairs, Step, pieces_of

_STALE = "thinking was left out, since what came before it has changed"

# A message of the request, with the messages that it was written from.
Written = tuple[list[Message], Json]


def is_thinking(part: v1.Part) -> bool:
    return part.HasField("reasoning") or part.data.kind == REDACTED_THINKING


def _holds_thinking(piece: Piece) -> bool:
    return is_thinking(piece.part)


def without_stale(steps: Sequence[Step], repairs: Repairs) -> Iterator[Step]:
    first_valid = max(repairs.changed_at, _last_change(steps))

    def is_stale(piece: Piece) -> bool:
        return piece.seq < first_valid and _holds_thinking(piece)

    for step in steps:
        for piece in step.remove(is_stale) if step.role == "assistant" else ():
            repairs.add(piece.seq, Fix.STALE_REASONING, _STALE)
        if step.messages:
            yield step


def _last_change(steps: Sequence[Step]) -> int:
    """The seq before which the steps themselves show that thinking had another prefix."""
    system = (step.messages[0] for step in steps if step.role == "system")
    changed_at = max((m.seq for m in system if not directives.is_directive(m.native)), default=0)
    dialogue = (
        message
        for step in steps
        if step.role != "system"
        for message in (*step.messages, *step.results)
    )
    for before, message in pairwise(dialogue):
        # A model does not think in a reply that it continues, unless the reply was paused. So the
        # request held a user message here that the thread does not.
        if (
            before.role == message.role == "assistant"
            and any(map(_holds_thinking, message.pieces))
            and not links.is_resumable(before.pieces[-1])
        ):
            changed_at = max(changed_at, message.seq + 1)
    return changed_at


def without_misplaced(
    system: str | list[Json], written: list[Written], windows: Mapping[int, str], repairs: Repairs
) -> Iterator[Written]:
    """Drop the thinking that does not follow the request that it recorded, and all before it."""
    first_valid = _first_in_place(prefixes.Prefix(system), written, windows) if windows else 0
    for group, message in written[:first_valid]:
        if any(map(_holds_thinking, pieces := list(pieces_of(group)))):
            pairs = zip(pieces, message["content"], strict=True)
            message["content"] = [block for piece, block in pairs if not _holds_thinking(piece)]
            for piece in Step(group).remove(_holds_thinking):
                repairs.add(piece.seq, Fix.STALE_REASONING, _STALE)
            if not message["content"]:
                continue
        yield group, message
    yield from written[first_valid:]


def _first_in_place(
    prefix: prefixes.Prefix, written: Sequence[Written], windows: Mapping[int, str]
) -> int:
    first_valid, before_reply = 0, None
    for at, (group, message) in enumerate(written):
        if message["role"] != "assistant":
            before_reply = None
        else:
            # A reply may be stored in several turns, or go on from one that was paused.
            names = prefix.name, (before_reply := before_reply or prefix.name)
            for window in {windows[m.seq] for m in group if m.seq in windows}.difference(names):
                is_sound = prefixes.differ_only_in_thinking(window, names[0])
                first_valid = max(first_valid, at if is_sound else at + 1)
        prefix.add(message)
    return first_valid


def without_dangling(steps: Sequence[Step], repairs: Repairs) -> Iterator[Step]:
    """Drop thinking from the end of each reply, because the API refuses it there."""
    for step in steps:
        while step.messages and any(map(_holds_thinking, step.messages[-1].pieces[-1:])):
            last = step.messages[-1]
            last.pieces.pop()
            repairs.add(
                last.seq, Fix.DANGLING_REASONING, "thinking that led to nothing was left out"
            )
            if not last.pieces:
                step.messages.pop()
        if step.messages:
            yield step
