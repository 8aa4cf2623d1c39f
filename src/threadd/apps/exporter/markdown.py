"""Exports a thread as Markdown. Messages keep their own Markdown unless it is unsafe to embed."""

import re
from collections.abc import Iterator
from typing import Any

from markdown_it import MarkdownIt

from threadd import v1
from threadd.apps.exporter.source import Source

_PUNCTUATION = re.compile(r"[\\`*_\[\]<>&#|~$!]")
_BACKTICKS = re.compile("`+")
_ACTIVE = ("html_block", "html_inline", "image")
_SCRIPT_LINK = re.compile(r"\s*(javascript|vbscript|data):", re.IGNORECASE)
_NEXT_BLOCK = "\n\n***"


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Accept every link, so that `_prose` sees the script links that must be disarmed."""
        return True


_PARSER = _Parser("commonmark")


def write(source: Source) -> Iterator[bytes]:
    thread = source.thread
    facts = {
        "Thread": thread.id,
        "Created": thread.created_at.ToDatetime().isoformat(" ", "minutes") + " UTC",
        "Model": thread.model,
        "Directory": thread.cwd,
        "Forked from": thread.lineage.source_id,
    }
    blocks = [
        f"# {_plain(thread.title or thread.id)}",
        "\n".join(f"- {name}: {_plain(text)}" for name, text in facts.items() if text),
        _prose(thread.summary),
    ]
    for turn in source.turns:
        if turn.role != "event":
            heading = " · ".join(filter(None, (turn.role.capitalize(), turn.author)))
            blocks.append(f"## {_plain(heading)}")
            as_code = turn.injected or turn.role == "tool"
            blocks += (block for part in turn.parts for block in _blocks(part, as_code))
    yield from (f"{block}\n\n".encode() for block in blocks if block)


def _blocks(part: v1.Part, as_code: bool) -> Iterator[str]:
    match part.WhichOneof("kind"):
        case "text":
            yield _code(part.text) if as_code else _prose(part.text)
        case "reasoning" if part.reasoning.text.strip():
            yield from ("**Reasoning**", _prose(part.reasoning.text))
        case "tool_call":
            yield f"**Call:** {_plain(part.tool_call.name)}"
            yield _code(part.tool_call.arguments)
        case "tool_result":
            result = part.tool_result
            yield f"**{'Failed' if result.is_error else 'Result'}:** {_plain(result.name)}".rstrip()
            yield _code(result.text or result.structured)
            yield from map(_media, result.media)
        case "image" | "file" as kind:
            yield _media(getattr(part, kind))
        case "data":
            yield from (f"**Data:** {_plain(part.data.kind)}", _code(part.data.value))


def _media(media: v1.Media) -> str:
    place = f"artifact {media.artifact_id}" if media.artifact_id else media.url[:200]
    return f"**File:** {_plain(', '.join(filter(None, (media.name, media.media_type, place))))}"


def _plain(text: str) -> str:
    """Put text on one line, and escape whatever Markdown would interpret."""
    return _PUNCTUATION.sub(r"\\\g<0>", " ".join(text.split()))


def _prose(text: str) -> str:
    """Keep Markdown, but fence it if it has HTML, an image, a script link or an open block."""
    text = text.strip("\n").rstrip()
    found: dict[str, Any] = {}
    blocks = _PARSER.parse(text + _NEXT_BLOCK, found)
    tokens = [token for block in blocks for token in (block, *(block.children or ()))]
    is_active = any(
        token.type in _ACTIVE or _SCRIPT_LINK.match(str(token.attrs.get("href", "")))
        for token in tokens
    )
    # An unclosed block swallows the rule that was appended, and a link definition applies to the
    # whole file. Either would affect other messages.
    leaks = not blocks or blocks[-1].type != "hr" or found.get("references")
    return _code(text) if is_active or leaks else text


def _code(text: str) -> str:
    if not text.strip():
        return ""
    fence = "`" * max([3, *(len(run) + 1 for run in _BACKTICKS.findall(text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"
