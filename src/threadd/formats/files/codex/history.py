"""Keeps Context to what Codex would send, through rollbacks and compactions."""

from collections.abc import Collection
from dataclasses import dataclass, field

from threadd import v1
from threadd.formats.files import logs, values
from threadd.formats.files.codex import items
from threadd.formats.files.model import NeedsWholeFile
from threadd.formats.messages import openai_responses
from threadd.formats.messages.fields import Json

# A tail may roll back this many prompts.
_REMEMBERED = 16
# A compaction that lists no history keeps the newest prompts: 20,000 tokens, of four bytes each.
_KEPT_BYTES = 80_000


@dataclass
class History:
    # For each prompt in force, the id of the turn from which a rollback removes it.
    prompts: list[str] = field(default_factory=list)
    # Whether `prompts` lacks earlier ones, as it may in a tail.
    is_partial: bool = False
    # The first of the notes that Codex has put in since the last other message.
    lead_in: str = ""
    last: str = ""

    def __post_init__(self) -> None:
        # By the id in `prompts`, what the user wrote. A summary has no entry.
        self._texts: dict[str, str] | None = None if self.last else {}

    def memory(self) -> Json:
        is_partial = self.is_partial or len(self.prompts) > _REMEMBERED
        kept = {"prompts": self.prompts[-_REMEMBERED:], "is_partial": is_partial}
        return kept | {"lead_in": self.lead_in, "last": self.last}

    def add(self, turn: v1.Turn, is_summary: bool = False) -> None:
        self.last = turn.id
        if turn.role == "system" or (turn.role == "user" and turn.injected):
            self.lead_in = self.lead_in or turn.id
        elif turn.role != "event":
            if turn.role == "user":
                # The notes before the first prompt are the session's, and outlast any rollback.
                self.prompts.append((self.lead_in if self.prompts else "") or turn.id)
                if self._texts is not None and not is_summary:
                    self._texts[self.prompts[-1]] = "\n".join(part.text for part in turn.parts)
            self.lead_in = ""

    def roll_back(self, line: v1.Turn, count: int) -> None:
        """Make the line replace the last `count` prompts, and all that followed them."""
        if count > len(self.prompts) and self.is_partial:
            raise NeedsWholeFile
        if count and self.prompts:
            line.replaces.first_id, line.replaces.last_id = self.prompts[-count:][0], self.last
            del self.prompts[-count:]
            self.lead_in = ""

    def revert(self, line: v1.Turn, first: str, removed: Collection[str]) -> None:
        """Make the line replace the turns from `first` on, whose ids are `removed`."""
        line.replaces.first_id, line.replaces.last_id = first, self.last
        self.prompts, self.lead_in = [id for id in self.prompts if id not in removed], ""

    def compact(self, line: v1.Turn, listed: list[v1.Turn] | None, summary: str) -> list[v1.Turn]:
        """Make the line replace all before it. Returns it with the turns that take their place."""
        turns = listed if listed is not None else self._shortened(summary)
        if self.last:
            line.replaces.last_id = self.last
        self.prompts, self.is_partial, self.lead_in, self.last = [], False, "", line.id
        for number, turn in enumerate(turns, 1):
            logs.implied(turn, line, "compaction", number)
            self.add(turn, is_summary=bool(summary) and items.typed(turn) == summary.strip())
            turn.injected = turn.role == "user"
        return [line, *turns]

    def _shortened(self, summary: str) -> list[v1.Turn]:
        if self._texts is None:
            raise NeedsWholeFile
        kept, room = [summary], _KEPT_BYTES
        for prompt in reversed(self.prompts):
            if text := self._texts.get(prompt, "").encode()[: max(room, 0)]:
                kept.append(text.decode(errors="ignore"))
                room -= len(text)
        return [v1.Turn(role="user", parts=[v1.Part(text=text)]) for text in kept[::-1] if text]


def replacement(item: Json) -> v1.Turn:
    """An item of a compaction's history. An encrypted summary can be sent only in its own form."""
    turn = items.to_turn(item)
    if values.kind(item, "type") == "compaction":
        values.keep(turn, openai_responses.NAME, item)
    return turn
