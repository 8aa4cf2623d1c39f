"""How one thread's turns are shown: the reader's choices, and the words to mark."""

import re
from dataclasses import dataclass, replace
from typing import Self

from markupsafe import Markup

import threadd
from threadd import v1
from threadd.apps.web import markup, parts
from threadd.apps.web.jinja import link
from threadd.apps.web.visit import Visit
from threadd.common.search import query
from threadd.common.search.highlight import Highlighter

# A text is cut after this many characters. The turn that a link names has more room.
ROOM = 20_000
ROOM_FOR_TARGET = 1_000_000


@dataclass(frozen=True)
class Display:
    thread_id: str
    uid: str
    target: int
    events: bool
    plain: bool
    unfolded: bool
    highlighter: Highlighter | None
    room: int | None = ROOM

    @classmethod
    def of(cls, visit: Visit, thread_id: str, uid: str) -> Self:
        words = visit.text("q") or " ".join(f'"{text}"' for text in visit.texts("mark"))
        return cls(
            thread_id,
            uid,
            target=visit.number("at"),
            events=bool(visit.text("events")),
            plain=bool(visit.text("plain")),
            unfolded=bool(visit.text("unfold")),
            highlighter=Highlighter(query.parse(words)) if words else None,
        )

    def with_room(self, room: int | None) -> Self:
        return replace(self, room=room)

    def for_turn(self, turn: threadd.Turn) -> Self:
        return self.with_room(ROOM_FOR_TARGET) if turn.seq == self.target else self

    def includes(self, turn: threadd.Turn) -> bool:
        return self.events or turn.seq == self.target or not parts.is_bookkeeping(turn)

    def link_to(self, seq: int) -> str:
        return link("thread", id=self.thread_id, at=seq)

    def link_to_whole(self, seq: int) -> str:
        return link("turn", id=self.thread_id, seq=seq, plain=int(self.plain))

    def link_to_media(self, seq: int, n: int) -> str:
        return link("media", id=self.thread_id, uid=self.uid, seq=seq, n=n)

    def prose(self, text: str, is_markdown: bool) -> Markup:
        render = markup.prose if is_markdown and not self.plain else markup.verbatim
        return self.marked(render(self._fitted(text)))

    def code(self, value: parts.Text) -> Markup:
        return self.marked(markup.code(self._fitted(value.text), value.language))

    def marked(self, text: str) -> Markup:
        escaped = Markup.escape(text)
        return markup.marked(escaped, self.highlighter) if self.highlighter else escaped

    def thought(self, text: str) -> str:
        """Reasoning for a fold's one line, without the stars of the bold title that it may have."""
        return text if self.plain else re.sub(r"\A\*\*(\w[^*\n]*)\*\*(?!\S)", r"\1", text)

    def laid_out(self, text: str) -> parts.Text:
        return parts.Text(text) if self.plain else parts.indented(text)

    def arguments(self, call: v1.ToolCall) -> dict[str, parts.Text]:
        return {"": parts.Text(call.arguments)} if self.plain else parts.arguments(call)

    def _fitted(self, text: str) -> str:
        # The plain view shows colour codes too, which are dropped unless they are symbols already.
        return markup.with_symbols(text[: self.room]) if self.plain else text[: self.room]
