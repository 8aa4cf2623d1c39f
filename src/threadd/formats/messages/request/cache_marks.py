"""Anthropic's `cache_control` marks. The API caches a request up to each mark."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy

from threadd.formats.messages.fields import Json
from threadd.formats.messages.request.model import Fix, Repairs

TTLS = ("5m", "1h")

_KEY = "cache_control"
_MOST = 4
# Only these blocks are given a mark. Some others, such as thinking, refuse one.
_MARKABLE = ("text", "image", "document", "tool_use", "tool_result")


def limit(blocks: Iterable[tuple[int, Json]], repairs: Repairs) -> None:
    """Make the stored marks acceptable. `blocks` are those of the request, each with its seq."""
    marked = [(seq, inner) for seq, block in blocks for inner in _marked(block)]
    for seq, block in marked[:-_MOST]:
        del block[_KEY]
        repairs.add(seq, Fix.CACHE_MARK, f"a cache mark was left out, as {_MOST} newer ones follow")
    follows_short = False
    for seq, block in marked[-_MOST:]:
        if block[_KEY].get("ttl") != "1h":
            follows_short = True
        elif follows_short:
            block[_KEY] = block[_KEY] | {"ttl": "5m"}
            repairs.add(seq, Fix.CACHE_MARK, "a mark of 1h may not follow one of 5m, and became 5m")


def place(request: Json, ttl: str, summary_at: int | None) -> None:
    """Replace the stored marks by up to four, where later requests can use them.

    `summary_at` is the index of the message with the last summary that is kept like the prompt.
    """
    messages = request["messages"]
    # Only a block takes a mark. All content becomes blocks, so that it keeps its form unmarked.
    prompt = _as_blocks(request, "system")
    contents = [_as_blocks(message, "content") for message in messages]
    for blocks in (prompt, *contents):
        for inner in [inner for block in blocks for inner in _marked(block)]:
            del inner[_KEY]
    ends = [prompt] if summary_at is None else [prompt, contents[summary_at]]
    # A system message in the list may expire, so the marks go before it.
    messages = [message for message in messages if message["role"] != "system"]
    contents = [message["content"] for message in messages]
    ends += contents[-1:]
    # The API looks for an earlier entry only 20 blocks back from a mark, and a reply with its
    # results may be longer. So the end of the previous request is marked too.
    replies = (at for at in range(len(messages) - 1, 0, -1) if _starts_reply(messages, at))
    if at := next(replies, 0):
        ends.append(contents[at - 1])
    mark = {"type": "ephemeral"} | ({"ttl": ttl} if ttl == "1h" else {})
    for blocks in ends:
        if last := next((block for block in reversed(blocks) if block["type"] in _MARKABLE), None):
            last[_KEY] = mark


def unmarked(block: Json) -> Json:
    """The block without marks. It is copied only if it has any."""
    if _KEY not in block and (block["type"] == "text" or not any(_marked(block))):
        return block
    copy = deepcopy(block)
    for inner in [*_marked(copy), copy]:
        inner.pop(_KEY, None)
    return copy


def _starts_reply(messages: Sequence[Json], at: int) -> bool:
    return (messages[at - 1]["role"], messages[at]["role"]) == ("user", "assistant")


def _as_blocks(holder: Json, key: str) -> list[Json]:
    if isinstance(text := holder.get(key), str):
        holder[key] = [{"type": "text", "text": text}]
    blocks: list[Json] = holder.get(key) or []
    return blocks


def _marked(block: Json) -> Iterator[Json]:
    """The block and the blocks inside it that have a mark, in the order in which they end."""
    source = block.get("source")
    inside = (source if isinstance(source, dict) else block).get("content")
    for inner in inside if isinstance(inside, list) else ():
        if isinstance(inner, dict):
            yield from _marked(inner)
    if isinstance(block.get(_KEY), dict):
        yield block
