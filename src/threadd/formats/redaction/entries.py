"""Redacts the entries of an archive in place, as Redact does to what a store holds."""

from threadd import v1
from threadd.formats.redaction import records, turns
from threadd.formats.redaction.redactor import Redactor


def redact(entry: v1.Entry, redactor: Redactor) -> list[str]:
    """Return what holds a text and cannot be rewritten. A file's bytes are not looked at."""
    match entry.WhichOneof("kind"):
        case "thread":
            redact_fields(entry.thread.thread, redactor)
        case "turn":
            return redact_turn(entry.turn.turn, redactor)
        case "enqueued":
            return redact_turn(entry.enqueued, redactor)
        case "state" | "annotations" as kind:
            turns.redact_map(getattr(entry, kind).values, redactor, are_json=True)
        case "record":
            record = entry.record.record
            record.value = records.rewrite(record.value, redactor).data
            return ["a record"] if redactor.is_in(record.key + record.value) else []
    return []


def redact_fields(fields: v1.Thread | v1.ThreadFields, redactor: Redactor) -> None:
    for name in ("title", "summary", "first_message", "cwd"):
        if value := getattr(fields, name, ""):
            setattr(fields, name, (redactor.text if name == "cwd" else redactor.excerpt)(value))
    fields.tags[:] = dict.fromkeys(map(redactor.text, fields.tags))
    turns.redact_map(fields.metadata, redactor, are_json=False)


def redact_turn(turn: v1.Turn, redactor: Redactor) -> list[str]:
    """A turn that changes is marked as redacted."""
    if not redactor.may_be_in(serialized := turn.SerializeToString()):
        return []
    left = turns.redact(turn, redactor)
    if turn != v1.Turn.FromString(serialized):
        turn.redacted = True
    return [f"{what}, in {f'turn {turn.seq}' if turn.seq else 'the inbox'}" for what in left]
