"""Who speaks first and last, and the separate system prompt that Anthropic and Gemini take."""

from collections.abc import Sequence

from threadd import v1
from threadd.formats.messages.request import links
from threadd.formats.messages.request.model import Fix, Message, Piece, Repairs, Step

# This text is put before a first reply. It holds whether or not a budget cut off the start.
OPENING = "[Earlier turns, if any, are not shown.]"
CLOSING = "[Continue.]"


def close(steps: list[Step], repairs: Repairs) -> None:
    """Let the user speak last, unless the last reply was paused in a call to a server's tool."""
    step = next((step for step in reversed(steps) if step.role != "system"), None)
    if step and step.role == "assistant" and not step.results:
        last = step.messages[-1]
        if not (last.pieces and links.is_resumable(last.pieces[-1])):
            steps.append(Step([_said(last.seq, CLOSING)]))
            repairs.add(last.seq, Fix.CLOSING_TURN, "a user message was put after the last reply")


def _said(seq: int, text: str) -> Message:
    return Message(seq, "user", [Piece(seq, v1.Part(text=text))])


def arrange(steps: Sequence[Step], repairs: Repairs) -> tuple[list[Message], list[list[Message]]]:
    """The system messages, and the others in groups that are each sent as one message."""
    system: list[Message] = []
    groups: list[list[Message]] = []
    for step in steps:
        first = step.messages[0]
        if step.role == "system":
            system.append(first)
            if groups:
                repairs.add(first.seq, Fix.MOVED_SYSTEM, "a system turn joined the system prompt")
        elif groups and first.native is not None and _ends_results(first, groups[-1][-1]):
            groups[-1].append(first)
        else:
            groups += step.grouped()
            if step.results:
                groups.append(list(step.results))
    if groups and (first := groups[0][0]).role == "assistant":
        repairs.add(first.seq, Fix.OPENING_TURN, "a user message was put before the first reply")
        groups.insert(0, [_said(first.seq, OPENING)])
    return system, groups


def _ends_results(message: Message, previous: Message) -> bool:
    """Whether it is the rest of a native message that began with results."""
    is_same = previous.native is message.native
    return is_same and previous.role == "tool" and message.role != "assistant"
