"""Which of Anthropic's thinking blocks may be sent back.

A block's signature covers the system prompt and every message before it, and names the block that
came before it. So once the start of the request differs from what a block was written under, that
block is refused. Blocks may be removed only from the oldest on.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from threadd import v1
from threadd.formats.messages.request import content, links
from threadd.formats.messages.request.model import Fix, Piece, Repairs, Step


def is_thinking(part: v1.Part) -> bool:
    return part.HasField("reasoning") or part.data.kind == content.REDACTED_THINKING


def _holds_thinking(piece: Piece) -> bool:
    return is_thinking(piece.part)


def without_stale(steps: Sequence[Step], repairs: Repairs) -> Iterator[Step]:
    first_valid = max(repairs.changed_at, _last_change(steps))

    def is_stale(piece: Piece) -> bool:
        return piece.seq < first_valid and _holds_thinking(piece)

    for step in steps:
        for piece in step.remove(is_stale) if step.role == "assistant" else ():
            detail = "thinking was left out, since what came before it has changed"
            repairs.add(piece.seq, Fix.STALE_REASONING, detail)
        if step.messages:
            yield step


def _last_change(steps: Sequence[Step]) -> int:
    """The seq before which the steps themselves show that thinking had another prefix."""
    changed_at = max((step.messages[0].seq for step in steps if step.role == "system"), default=0)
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


def without_dangling(steps: Sequence[Step], repairs: Repairs) -> Iterator[Step]:
    """Drop thinking from the end of each reply, because the API refuses it there."""
    for step in steps:
        while step.messages and _holds_thinking(step.messages[-1].pieces[-1]):
            last = step.messages[-1]
            last.pieces.pop()
            repairs.add(
                last.seq, Fix.DANGLING_REASONING, "thinking that led to nothing was left out"
            )
            if not last.pieces:
                step.messages.pop()
        if step.messages:
            yield step
