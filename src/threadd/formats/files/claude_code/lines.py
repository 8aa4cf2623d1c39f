"""What one record of a transcript says by itself."""

import re

from threadd import v1
from threadd.formats import messages
from threadd.formats.files import values
from threadd.formats.messages import fields
from threadd.formats.messages.fields import Json

NAME = "claude-code"

# Matches text that Claude Code inserts as if the user had typed it.
_WRAPPER = re.compile(
    r"\s*(<(command-|local-command-|bash-|ide_|system-reminder|task-notification|user-prompt-"
    r"|session-start-hook>|tick>)|\[Request interrupted by user)"
)
# Matches the notes that an editor or a hook puts before the user's words.
_REMARKS = re.compile(r"(?:\s*<(ide_\w+|system-reminder)>.*?</\1>)*+\s*", re.DOTALL)
_COMMAND = re.compile(r"<command-name>/?([^<]*)</command-name>")
_ARGUMENTS = re.compile(r"<command-args>(.*)</command-args>", re.DOTALL)
# Claude Code gives this model name to messages that no model wrote.
_NO_MODEL = "<synthetic>"


def to_turn(record: Json) -> v1.Turn:
    """Convert a record to a message, or else to an event."""
    kind = values.kind(record, "type")
    if kind == "attachment":
        return _queued_command(record.get("attachment"))
    if kind not in ("user", "assistant"):
        return v1.Turn(role="event")
    message = values.with_plain_types(fields.child(record, "message"))
    turn = messages.to_turn("anthropic", message | {"role": kind})
    if kind == "user":
        turn.injected = is_meta(record) or _is_injected(turn)
    else:
        turn.provider = "anthropic"
        if turn.model == _NO_MODEL:
            turn.model = ""
    return turn


def is_meta(record: Json) -> bool:
    return record.get("isMeta") is True or record.get("isCompactSummary") is True


def reply_id(record: Json, turn: v1.Turn) -> str:
    """The id of the reply that the record is a line of. All its lines repeat the same usage."""
    return values.label(record.get("message"), "id") if turn.role == "assistant" else ""


def forked_from(record: Json) -> str:
    """The session from which `/branch` or the SDK copied the record, if one did."""
    return values.label(record.get("forkedFrom"), "sessionId")


def words(text: str) -> str:
    """What the user typed of a text: nothing, a slash command, or what follows some notes."""
    text = text[_REMARKS.match(text).end() :]  # type: ignore[union-attr]
    if not _WRAPPER.match(text):
        return text
    if text.startswith("<command-") and (command := _COMMAND.search(text)):
        arguments = _ARGUMENTS.search(text)
        return f"/{command[1]} {arguments[1] if arguments else ''}".strip()
    return ""


def typed(turn: v1.Turn) -> str:
    """What the user typed of a turn."""
    return "\n".join(filter(None, (words(part.text) for part in turn.parts)))


def _queued_command(attachment: object) -> v1.Turn:
    """A prompt that was typed while the agent worked is a message. Other attachments are events."""
    if (
        isinstance(attachment, dict)
        and values.kind(attachment, "type") == "queued_command"
        and values.kind(attachment, "commandMode") in ("", "prompt")
        and attachment.get("prompt")
    ):
        turn = messages.to_turn("anthropic", {"role": "user", "content": attachment["prompt"]})
        turn.injected = is_meta(attachment) or _is_injected(turn)
        return turn
    return v1.Turn(role="event")


def _is_injected(turn: v1.Turn) -> bool:
    texts = [part.text for part in turn.parts if part.text]
    if not any(map(_WRAPPER.match, texts)):
        return False
    plain = [text for text in texts if not _WRAPPER.match(text)]
    if plain and not words(texts[0]) and len(texts) == len(turn.parts):
        # Move an editor's notes after what the user typed, which then starts the first message.
        ordered = plain + [text for text in texts if _WRAPPER.match(text)]
        for part, text in zip(turn.parts, ordered, strict=True):
            part.text = text
    return not any(words(text) for text in texts if not text.lstrip().startswith("<command-"))
