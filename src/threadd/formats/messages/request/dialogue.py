"""The layout that Anthropic and Gemini share: a separate system prompt, then the dialogue."""

from collections.abc import Sequence

from threadd import v1
from threadd.formats.messages.request.model import Fix, Message, Piece, Repairs, Step

# This text is put before a first reply. It holds whether or not a budget cut off the start.
OPENING = "[Earlier turns, if any, are not shown.]"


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
        groups.insert(0, [Message(first.seq, "user", [Piece(first.seq, v1.Part(text=OPENING))])])
    return system, groups


def _ends_results(message: Message, previous: Message) -> bool:
    """Whether it is the rest of a native message that began with results."""
    return message.role == "user" and previous.role == "tool" and previous.native is message.native
