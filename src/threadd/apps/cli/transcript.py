"""Formats turns as lines for people to read."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from threadd import v1
from threadd.apps.cli import layout, output, safetext, words
from threadd.apps.cli.output import Line, Span, Style
from threadd.common import jsontext
from threadd.common.errors import InvalidInput

ROLE_STYLES: dict[str, Style] = {
    "system": "magenta",
    "user": "green",
    "assistant": "blue",
    "tool": "cyan",
    "event": "dim",
}
FOLD_LINES = 6
FOLD_CHARACTERS = 400
SHORT_ARGUMENTS = 60
RESULT_ARGUMENTS_WIDTH = 40


@dataclass
class Transcript:
    """Lays out turns in order. Messages are shown whole; tool traffic and reasoning are folded."""

    full: bool = False
    # The margin is printed before every line.
    margin: Span = Span("")  # noqa: RUF009
    # The last time and model shown. A heading repeats them only when they change.
    _minute: str = ""
    _model: str = ""
    # By call id: each unanswered call's name and arguments, which are shown again with its result.
    _calls: dict[str, tuple[str, str]] = field(default_factory=dict)

    def turn(self, turn: v1.Turn) -> Iterator[Line]:
        body = list(self._body(turn))
        heading = self._heading(turn) + ([] if body else [Span(" · empty", "dim")])
        for line in (heading, *body, []):
            yield [self.margin, *line]

    def _body(self, turn: v1.Turn) -> Iterator[Line]:
        quiet = turn.injected or turn.role == "event"
        for part in turn.parts:
            yield from self._part(part, quiet, is_output=turn.role == "tool")
        if turn.native.data and not turn.parts:
            yield from self._folded(turn.native.data.decode(errors="replace"), "dim")
        for key, value in sorted(turn.state_delta.items()):
            yield from self._folded(f"state {safetext.inline(key)} = {value}", "dim")
        for name, value in sorted(turn.annotations.items()):
            yield from self._folded(f"★ {safetext.inline(name)} = {value}", "yellow")

    def _heading(self, turn: v1.Turn) -> Line:
        minute = words.local(turn.created_at)
        facts = [turn.author]
        facts += [new for new in (turn.model, minute) if new not in (self._model, self._minute)]
        self._minute, self._model = minute, turn.model or self._model
        if turn.HasField("replaces"):
            facts.append(f"stands for {words.turns(turn.replaces)}")
        return turn_label(turn) + [Span(f" · {fact}", "dim") for fact in facts if fact]

    def _part(self, part: v1.Part, quiet: bool, is_output: bool) -> Iterator[Line]:
        match part.WhichOneof("kind"):
            case "text" if quiet or is_output:
                yield from self._folded(part.text, "dim")
            case "text":
                yield from self._text(part.text, "")
            case "reasoning":
                yield [Span("  ~ thinking", "dim")]
                yield from self._folded(part.reasoning.text, "dim", indent=4)
            case "tool_call":
                yield from self._call(part.tool_call)
            case "tool_result":
                yield from self._result(part.tool_result)
            case "image" | "file" as kind:
                yield [Span(f"  {_media(getattr(part, kind))}", "yellow")]
            case "data":
                yield [Span(f"  [{part.data.kind}]", "dim")]
                yield from self._folded(part.data.value, "dim", indent=4)

    def _call(self, call: v1.ToolCall) -> Iterator[Line]:
        heading = [Span(f"  → {call.name}", "cyan")]
        arguments = _arguments(call.arguments)
        first_line = arguments[:SHORT_ARGUMENTS].split("\n")[0]
        self._calls[call.id] = call.name, safetext.flowed(first_line)
        if len(call.name + arguments) <= SHORT_ARGUMENTS and "\n" not in arguments:
            yield [*heading, Span(f"  {safetext.block(arguments)}".rstrip())]
        else:
            yield heading
            yield from self._folded(arguments, "", indent=4)

    def _result(self, result: v1.ToolResult) -> Iterator[Line]:
        name, arguments = self._calls.pop(result.call_id, ("result", ""))
        heading = [Span(f"  ← {result.name or name}", "cyan")]
        if result.is_error:
            heading.append(Span(" failed", "red"))
        if arguments:
            heading.append(Span(f"  {layout.cut(arguments, RESULT_ARGUMENTS_WIDTH)}", "dim"))
        yield heading
        yield from self._folded(result.text or result.structured, "dim", indent=4)
        for media in result.media:
            yield [Span(f"    {_media(media)}", "yellow")]

    def _folded(self, text: str, style: Style, indent: int = 2) -> Iterator[Line]:
        text = _tidied(text)
        shown = "\n".join(text[:FOLD_CHARACTERS].split("\n")[:FOLD_LINES])
        if len(shown) == FOLD_CHARACTERS and shown.rfind("\n") > FOLD_CHARACTERS // 2:
            shown = shown.rpartition("\n")[0]
        rest = text[len(shown) :]
        hidden_lines = rest.count("\n")
        # The "more lines" note takes a line itself, so fold only if that hides more than one.
        if self.full or (hidden_lines <= 1 and len(rest) < 80):
            yield from self._text(text, style, indent)
            return
        yield from self._text(shown, style, indent)
        amount = (hidden_lines, "more line") if hidden_lines > 1 else (len(rest), "more character")
        yield [Span(f"{' ' * indent}… {words.count(*amount)}", "yellow")]

    def _text(self, text: str, style: Style, indent: int = 2) -> Iterator[Line]:
        text = _tidied(text)
        room = layout.width() - indent - len(self.margin.text) if output.on_terminal() else 0
        for line in text.split("\n") if text else []:
            for piece in layout.wrapped(line, room) if room else [line]:
                yield [Span(" " * indent + piece, style)] if piece else []


def turn_label(turn: v1.Turn | v1.TurnHit, indent: str = "") -> Line:
    place = f"#{turn.seq}" if turn.seq else "inbox"
    return [Span(f"{indent}{place} ", "dim"), Span(turn.role, ROLE_STYLES.get(turn.role, ""))]


def gist(turn: v1.Turn) -> str:
    """The start of a turn, on one line."""
    pieces = []
    for part in turn.parts:
        match part.WhichOneof("kind"):
            case "text":
                pieces.append(part.text)
            case "tool_call":
                pieces.append(f"→ {part.tool_call.name} {part.tool_call.arguments}")
            case "tool_result":
                pieces.append(f"← {part.tool_result.text}")
            case kind:
                pieces.append(f"[{kind}]")
    return safetext.flowed(" ".join(pieces)[:FOLD_CHARACTERS]).strip()


def _tidied(text: str) -> str:
    return safetext.block(text.rstrip()).lstrip("\n")


def _arguments(text: str) -> str:
    """Format a call's arguments as `name: value` lines. Strings are shown unescaped."""
    try:
        arguments = jsontext.loads(text, "the arguments")
    except InvalidInput:
        return text
    if not isinstance(arguments, dict):
        return text
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else jsontext.dumps(value)}"
        for name, value in arguments.items()
    )


def _media(media: v1.Media) -> str:
    places = {
        "artifact_id": f"artifact {media.artifact_id}",
        "url": media.url[:FOLD_CHARACTERS],
        "inline": words.size(len(media.inline)),
    }
    facts = (media.media_type or "file", media.name, places.get(media.WhichOneof("source") or ""))
    return f"[{', '.join(filter(None, facts))}]"
