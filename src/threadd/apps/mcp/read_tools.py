"""The tools that read a thread."""

from typing import Annotated

from pydantic import Field

from threadd import v1
from threadd.aio import InvalidInput, Passage, ThreadInfo, Turn
from threadd.apps.mcp import replies
from threadd.apps.mcp.replies import REPLY_BYTES, Reply
from threadd.apps.mcp.threads import Threads

# With more turns on each side, each would get too small a share of the reply to be useful.
_MOST_EACH_WAY = 15
_STEP = 10
_AUTHOR_BYTES = 60
_QUOTED_BYTES = 5000  # A passage's three turns always fit in a reply.

ThreadName = Annotated[str, Field(description="The `thread` of an earlier reply, or an id.")]
Count = Annotated[int, Field(ge=0, le=_MOST_EACH_WAY)]


async def read_thread(
    threads: Threads,
    thread: ThreadName,
    around: Annotated[
        int | None, Field(ge=1, description="A turn's seq, from 1. Default: the last turn.")
    ] = None,
    before: Annotated[Count, Field(description="How many turns before that one.")] = 5,
    after: Annotated[Count, Field(description="How many turns after it.")] = 5,
) -> Reply:
    """Read the turns of a conversation around one of them. A long turn is cut short, and its
    `rest` is the call that continues it. `earlier` and `later` are the calls for the other turns.
    """
    chat = await threads.named(thread)
    info = await chat.info()
    if around is not None:
        _check_seq(info, around)
    middle = around or info.turn_count
    first, last = max(middle - before, 1), min(middle + after, info.turn_count)
    turns: list[Reply] = []
    texts = []
    async for turn in chat.turns(start=first, end=last):
        # Keep one character more than could fit, so that a longer text is seen to be cut.
        texts.append(_text(turn)[: REPLY_BYTES + 1])
        turns.append(_heading(turn))
    reply = replies.heading(info) | {"turns": turns}
    if first > 1:
        reply["earlier"] = _window(info, first - 1, before=_STEP, after=0)
    if last < info.turn_count:
        reply["later"] = _window(info, last + 1, before=0, after=_STEP)
    _fill(reply, info, turns, texts)
    return reply


async def read_turn(
    threads: Threads,
    thread: ThreadName,
    seq: Annotated[int, Field(ge=1, description="The turn's place in the thread, from 1.")],
    offset: Annotated[int, Field(ge=0, description="Skip this many characters first.")] = 0,
) -> Reply:
    """Read one long turn, a piece at a time. `rest` is the call that continues it."""
    chat = await threads.named(thread)
    info = await chat.info()
    _check_seq(info, seq)
    turns = await (await chat.turns(start=seq, end=seq)).all()
    if not turns:
        raise InvalidInput(f"turn {seq} has just been removed; read the thread again")
    text = _text(turns[0])
    if offset > len(text):
        raise InvalidInput(f"offset is past the end: turn {seq} has {len(text)} characters")
    reply = _heading(turns[0]) | {"characters": len(text)}
    _put_text(reply, info, text[offset:], offset, REPLY_BYTES - replies.size(reply))
    return reply


def quoted_turns(passage: Passage) -> list[Reply]:
    """A passage's turns without their reasoning. `whole` is the call for one that was cut."""
    turns = []
    for turn in passage.turns:
        text = "\n".join(
            filter(None, (_part(p) for p in turn.parts if not p.HasField("reasoning")))
        )
        shown = _heading(turn) | {"text": replies.shortened(text, _QUOTED_BYTES)}
        if turn.seq in passage.excerpted or shown["text"] != text:
            name = passage.thread.fingerprint
            shown["whole"] = replies.next_call("read_turn", thread=name, seq=turn.seq)
        turns.append(shown)
    return turns


def _check_seq(info: ThreadInfo, seq: int) -> None:
    if seq > info.turn_count:
        raise InvalidInput(f"there is no turn {seq}: the thread has {info.turn_count}")


def _window(info: ThreadInfo, around: int, before: int, after: int) -> Reply:
    return replies.next_call(
        "read_thread", thread=info.fingerprint, around=around, before=before, after=after
    )


def _fill(reply: Reply, info: ThreadInfo, turns: list[Reply], texts: list[str]) -> None:
    """Give the turns their texts. Short ones stay whole, and long ones share what is left."""
    shortest_first = sorted(zip(turns, texts, strict=True), key=lambda it: replies.size(it[1]))
    for done, (turn, text) in enumerate(shortest_first):
        share = (REPLY_BYTES - replies.size(reply)) // (len(turns) - done)
        _put_text(turn, info, text, 0, share)


def _put_text(turn: Reply, info: ThreadInfo, text: str, offset: int, room: int) -> None:
    """Add the text in at most `room` bytes, with the call for what does not fit."""

    def fields(length: int) -> Reply:
        rest = {"thread": info.fingerprint, "seq": turn["seq"], "offset": offset + length}
        return {"text": "", "rest": replies.next_call("read_turn", **rest)}

    if len(text) <= room and replies.size({"text": text}) <= room:
        turn["text"] = text
    else:
        start = replies.start_of(text, room - replies.size(fields(len(text))))
        turn |= fields(len(start)) | {"text": start}


def _heading(turn: Turn) -> Reply:
    author = replies.shortened(turn.author, _AUTHOR_BYTES)
    return replies.without_blanks(seq=turn.seq, role=turn.role, author=author, at=turn.created_at)


def _text(turn: Turn) -> str:
    # A message in a format that threadd does not know has only its bytes.
    if not turn.parts and turn.role != "event":
        return turn.native.decode(errors="replace")
    return "\n".join(filter(None, map(_part, turn.parts)))


def _part(part: v1.Part) -> str:
    match part.WhichOneof("kind"):
        case "reasoning":
            return part.reasoning.text and f"[reasoning] {part.reasoning.text}"
        case "tool_call":
            return f"[tool call: {part.tool_call.name}] {part.tool_call.arguments}"
        case "tool_result":
            result = part.tool_result
            label = "[tool error]" if result.is_error else "[tool result]"
            return " ".join([label, result.text or result.structured, *map(_media, result.media)])
        case "image" | "file" as kind:
            return _media(getattr(part, kind))
        case "data":
            return f"[{part.data.kind}] {part.data.value}"
    return part.text


def _media(media: v1.Media) -> str:
    return f"[{' '.join(filter(None, (media.media_type or 'file', media.name)))}]"
