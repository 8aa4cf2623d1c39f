"""Keeps Context to what Claude Code would send, through rewinds and compactions."""

from threadd import v1
from threadd.formats.files import values
from threadd.formats.files.claude_code import lines
from threadd.formats.files.model import NeedsWholeFile
from threadd.formats.files.rewinds import ROOT, Rewinds
from threadd.formats.messages.fields import Json


class LiveBranch:
    """Claude Code writes a line for each block of a reply, and each result under its own call.

    So parallel calls look like branches. They are not: a reply and its results are one step.
    """

    def __init__(self, memory: Json | None = None) -> None:
        self._is_tail = memory is not None
        memory = memory or {}
        self._rewinds = Rewinds(**memory.get("rewinds", {}))
        # The id and the step of the newest reply, while it is on the live branch.
        self._reply, self._reply_step = memory.get("reply", ("", None))
        # After a compaction that keeps some messages: the summary's uuid, the last turn that it
        # replaces, and the step that ends what is kept.
        self._awaited: list[str] | None = memory.get("awaited")
        # By uuid, the id of the turn before the record's.
        self._before: dict[str, str] = {}

    def memory(self) -> Json:
        reply = [self._reply, self._reply_step]
        return {"rewinds": self._rewinds.memory(), "reply": reply, "awaited": self._awaited}

    def is_written_again(self, record: Json) -> bool:
        """Whether a record that came before now follows the live branch, as after a compaction."""
        steps, tips = self._rewinds.steps, self._rewinds.tips
        is_live = steps.get(values.label(record, "uuid")) in tips
        return not is_live and steps.get(values.label(record, "parentUuid") or ROOT) in tips

    def place(self, record: Json, turns: list[v1.Turn]) -> list[v1.Turn]:
        """Take a record's turns, its own first. Returns them with what must hide earlier ones."""
        uuid, before = values.label(record, "uuid"), self._rewinds.last
        parent = values.label(record, "parentUuid") if "parentUuid" in record else None
        if turns[0].role != "event" and values.kind(record, "type") != "queue-operation":
            turns = self._message(record, uuid, parent, turns)
        elif values.kind(record, "subtype") == "compact_boundary" and uuid not in self._before:
            self._compact(record, uuid, turns[0])
            self._rewinds.message(uuid, None, turns)
        else:
            self._rewinds.event(uuid, parent, turns)
        if uuid:
            self._before.setdefault(uuid, before)
        return turns

    def _message(
        self, record: Json, uuid: str, parent: str | None, turns: list[v1.Turn]
    ) -> list[v1.Turn]:
        rewinds, turn = self._rewinds, turns[0]
        reply, step = lines.reply_id(record, turn), rewinds.step_of(parent)
        is_result = any(part.HasField("tool_result") for part in turn.parts)
        if (reply and reply == self._reply) or (is_result and step == self._reply_step):
            return rewinds.more(uuid, self._reply_step, turns)
        if step not in rewinds.tips:
            self._reply, self._reply_step = "", None
        placed = rewinds.message(uuid, parent, turns)
        if turn.role == "assistant":
            self._reply, self._reply_step = reply, rewinds.tips[-1]
        if self._awaited and self._awaited[0] == uuid:
            # A summary that replaces the earlier turns is sent in their place, before those kept.
            _, turn.replaces.last_id, kept = self._awaited
            rewinds.more("", kept, turns)
            self._awaited = None
        return placed

    def _compact(self, record: Json, uuid: str, turn: v1.Turn) -> None:
        self._reply, self._reply_step = "", None
        anchor, kept = _preserved(record.get("compactMetadata"))
        if kept and self._is_tail:
            raise NeedsWholeFile
        last = self._rewinds.last
        if kept and all(each in self._before for each in kept):
            step = self._rewinds.step_of(kept[-1])
            if anchor == uuid:
                # The start of the conversation is kept, and the summary stands for the rest.
                if step not in self._rewinds.tips:
                    turn.replaces.first_id, turn.replaces.last_id = self._rewinds.after[step], last
                return
            last = self._before[kept[0]]
            self._awaited = [anchor, last, step] if last else None
        if last:
            turn.replaces.last_id = last


def _preserved(metadata: object) -> tuple[str, list[str]]:
    """The record after which a compaction's kept messages go, and the first and last of them."""
    if not isinstance(metadata, dict):
        return "", []
    listed, segment = metadata.get("preservedMessages"), metadata.get("preservedSegment")
    if isinstance(listed, dict) and isinstance(uuids := listed.get("uuids"), list) and uuids:
        return values.label(listed, "anchorUuid"), [str(uuids[0]), str(uuids[-1])]
    ends = [values.label(segment, key) for key in ("headUuid", "tailUuid")]
    return values.label(segment, "anchorUuid"), ends if all(ends) else []
