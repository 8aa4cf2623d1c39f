"""Who speaks first and last, and the separate system prompt that Anthropic and Gemini take."""

from collections.abc import Callable, Sequence

from threadd import v1
from threadd.formats.messages.request import links, thinking
from threadd.formats.messages.request.model import (
    Dialect,
    Fix,
    Message,
    Piece,
    Repairs,
    Step,
    pieces_of,
)

# This text is put before a first reply. It holds whether or not a budget cut off the start.
OPENING = "[Earlier turns, if any, are not shown.]"
CLOSING = "[Continue.]"


def close(steps: list[Step], dialect: Dialect, repairs: Repairs) -> bool:
    """Let the user speak last, unless the last reply was paused in a call to a server's tool.

    Return whether that took a message.
    """

    def speaks(step: Step) -> bool:
        pieces = list(pieces_of(step.messages))
        is_bare = bool(pieces) and all(thinking.is_thinking(piece.part) for piece in pieces)
        return step.role != "system" and (dialect.takes_bare_reasoning or not is_bare)

    step = next(filter(speaks, reversed(steps)), None)
    if step and step.role == "assistant" and not step.results:
        last = step.messages[-1]
        if not (last.pieces and links.is_resumable(last.pieces[-1])):
            steps.append(Step([_said(last.seq, CLOSING)]))
            repairs.add(last.seq, Fix.CLOSING_TURN, "a user message was put after the last reply")
            return True
    return False


def _said(seq: int, text: str) -> Message:
    return Message(seq, "user", [Piece(seq, v1.Part(text=text))])


def arrange(
    steps: Sequence[Step], repairs: Repairs, stays: Callable[[Message], bool] = lambda _: False
) -> tuple[list[Message], list[list[Message]]]:
    """The system prompt's messages, and the others in groups that are each sent as one message.

    A system message that `stays` goes to the first place where the user has just finished speaking.
    """
    system: list[Message] = []
    groups: list[list[Message]] = []
    waiting: list[list[Message]] = []
    for step in steps:
        first = step.messages[0]
        if step.role == "system" and stays(first):
            waiting.append([first])
        elif step.role == "system":
            system.append(first)
            if groups:
                repairs.add(first.seq, Fix.MOVED_SYSTEM, "a system turn joined the system prompt")
        elif groups and first.native is not None and _ends_results(first, groups[-1][-1]):
            groups[-1].append(first)
        else:
            if step.role == "assistant" and not groups:
                detail = "a user message was put before the first reply"
                repairs.add(first.seq, Fix.OPENING_TURN, detail)
                groups.append([_said(first.seq, OPENING)])
            if step.role == "assistant" and groups[-1][0].role != "assistant":
                groups += waiting
                waiting.clear()
            groups += step.grouped()
            if step.results:
                groups.append(list(step.results))
    if groups and groups[-1][0].role != "assistant":
        return system, groups + waiting
    for [message] in waiting:
        repairs.add(message.seq, Fix.UNSUPPORTED_PART, "a system turn waits for a user message")
    return system, groups


def _ends_results(message: Message, previous: Message) -> bool:
    """Whether it is the rest of a native message that began with results."""
    is_same = previous.native is message.native
    return is_same and previous.role == "tool" and message.role != "assistant"
