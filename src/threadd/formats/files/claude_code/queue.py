"""The prompts that were typed while the agent worked.

Each is logged when it joins the queue. Most are logged again when the model gets them, as a `user`
record or an attachment, and then that is the message. For the others the first line has to be.
"""

from dataclasses import dataclass

from threadd import v1
from threadd.formats.files import values
from threadd.formats.files.claude_code import lines
from threadd.formats.files.model import NeedsWholeFile
from threadd.formats.messages.fields import Json

# Older prompts are no longer expected to be logged again.
_MAX_WAITING = 16
# Prompts are compared by this much of their start.
_COMPARED_CHARACTERS = 200


@dataclass
class _Prompt:
    start: str
    turn_id: str
    # Whether it left the queue to join the running turn, as only an attachment can show.
    is_removed: bool = False
    # None if it was read before this tail.
    turn: v1.Turn | None = None


class Queue:
    def __init__(self, memory: Json | None = None) -> None:
        memory = memory or {}
        self._waiting = [_Prompt(*each) for each in memory.get("waiting", ())]
        # Whether a prompt has left the queue to become the next `user` record.
        self._is_due = memory.get("is_due", False)

    def memory(self) -> Json:
        waiting = [[each.start, each.turn_id, each.is_removed] for each in self._waiting]
        return {"waiting": waiting, "is_due": self._is_due}

    def operate(self, record: Json, turn: v1.Turn) -> None:
        """Follow a `queue-operation`, and make its turn a message if it brings a prompt."""
        content = _text(record.get("content"))
        start = _start(lines.words(content))
        queued = [each for each in self._waiting if not each.is_removed]
        named = next((each for each in queued if each.start == start or not content), None)
        match values.kind(record, "operation"):
            case "enqueue" if start:
                turn.role = "user"
                turn.parts.add(text=content)
                self._waiting.append(_Prompt(start, turn.id, turn=turn))
                del self._waiting[:-_MAX_WAITING]
            case "dequeue":
                self._is_due = True
            case "remove" if named:
                named.is_removed = True
            case "popall" if named:
                # The user took it back into the editor, so the model never got it.
                turn.replaces.first_id = turn.replaces.last_id = named.turn_id
                self._waiting.remove(named)

    def deliver(self, record: Json, turn: v1.Turn) -> None:
        """Take note of a user message, and make events of the lines that it repeats."""
        if lines.is_meta(record) or not any(part.text for part in turn.parts):
            return
        is_due, self._is_due = self._is_due, False
        if not (self._waiting and (typed := " ".join(lines.typed(turn).split()))):
            return
        is_attachment = values.kind(record, "type") == "attachment"
        expected = [e for e in self._waiting if is_attachment or is_due or not e.is_removed]
        expected.sort(key=lambda each: each.is_removed and not is_attachment)
        repeated, rest = list[_Prompt](), typed
        # Several prompts may be sent as one.
        for prompt in expected:
            if rest.startswith(prompt.start) or (repeated and prompt.start in rest):
                repeated.append(prompt)
                rest = rest.replace(prompt.start, "", 1).lstrip()
        if is_due and not repeated:
            # A pasted text or an alias is expanded only when it is sent.
            repeated = [each for each in expected if not each.is_removed][:1]
        for prompt in repeated:
            if prompt.turn is None:
                raise NeedsWholeFile
            prompt.turn.role = "event"
            prompt.turn.ClearField("parts")
            self._waiting.remove(prompt)
        if not is_attachment:
            self._waiting = [each for each in self._waiting if not each.is_removed]


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(filter(None, (values.label(block, "text") for block in content)))
    return values.label({"text": content}, "text")


def _start(text: str) -> str:
    return " ".join(text.split())[:_COMPARED_CHARACTERS]
