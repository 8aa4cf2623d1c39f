"""Follows the live branch of a log whose records name their parents.

The abandoned branches stay in the log. When a message does not follow the one before it, an event
that replaces everything after its parent goes first. That also hides any earlier such event in the
range, so Context becomes what it was at the parent, whichever branch that is on.
"""

from dataclasses import dataclass, field

from threadd import v1
from threadd.formats.files import logs
from threadd.formats.files.model import NeedsWholeFile
from threadd.formats.messages.fields import Json

# The parent of a record that starts the conversation anew.
ROOT = ""
# How many records, and how many messages, a tail may name as parents.
_REMEMBERED = 32


@dataclass
class Rewinds:
    """Give each record's turns to `message`, `more` or `event`, in order.

    A step is a message and those that belong with it, such as the results of its calls. A parent
    of None, or one that the log lacks, stands for the message before.
    """

    # By record, its step. An event has that of its parent.
    steps: dict[str, str] = field(default_factory=lambda: {ROOT: ROOT})
    # By step, the id of the first turn after it.
    after: dict[str, str] = field(default_factory=dict)
    # The steps that end the live branch, and whether no turn has come since.
    tips: list[str] = field(default_factory=lambda: [ROOT])
    is_at_tip: bool = True
    # The messages' records, and the id of the last turn.
    messages: list[str] = field(default_factory=list)
    last: str = ""
    # Whether `steps` lacks some records, as it may in a tail.
    is_partial: bool = False

    def message(self, id: str, parent: str | None, turns: list[v1.Turn]) -> list[v1.Turn]:
        """Start a step. Returns its turns, after an event if it leaves a branch."""
        if (step := self.step_of(parent)) not in self.tips:
            abandoned = v1.Range(first_id=self.after[step], last_id=self.last)
            event = logs.implied(v1.Turn(role="event", replaces=abandoned), turns[0], "rewind")
            turns = [event, *turns]
        self._leave_tip(turns[0])
        self.tips = []
        return self.more(id, turns[-1].id, turns)

    def more(self, id: str, step: str, turns: list[v1.Turn]) -> list[v1.Turn]:
        """Add to a step. The messages that came in between stay on the live branch."""
        if step not in self.tips:
            self.tips.append(step)
        if id:
            self.steps[id] = step
            self.messages.append(id)
        self.is_at_tip, self.last = True, turns[-1].id
        return turns

    def event(self, id: str, parent: str | None, turns: list[v1.Turn]) -> list[v1.Turn]:
        """Pass a record that does not move the live branch."""
        # A record that is written again moves only onto the live branch.
        if (
            id
            and parent in self.steps
            and (id not in self.steps or self.steps[parent] in self.tips)
        ):
            self.steps[id] = self.steps[parent]
        self._leave_tip(turns[0])
        self.last = turns[-1].id
        return turns

    def step_of(self, parent: str | None) -> str:
        if parent in self.steps:
            return self.steps[parent]
        if parent is not None and self.is_partial:
            raise NeedsWholeFile
        return self.tips[-1]

    def memory(self) -> Json:
        """The arguments for a `Rewinds` that goes on from here."""
        messages = self.messages[-_REMEMBERED:]
        kept = [ROOT, *messages, *list(self.steps)[-_REMEMBERED:]]
        steps = {id: self.steps[id] for id in kept}
        return vars(self) | {
            "steps": steps,
            "after": {step: self.after[step] for step in steps.values() if step in self.after},
            "messages": messages,
            "is_partial": self.is_partial or len(steps) < len(self.steps),
        }

    def _leave_tip(self, turn: v1.Turn) -> None:
        if self.is_at_tip:
            self.after.update(dict.fromkeys(self.tips, turn.id))
            self.is_at_tip = False
