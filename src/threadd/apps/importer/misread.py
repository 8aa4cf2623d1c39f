"""Finds what the first release made of a tool's export, which it took for a list of messages.

Its turns have other ids, and often its thread too, so importing the export again would double it.
"""

from contextlib import suppress

from threadd import v1
from threadd.apps.importer.corrections import Plan
from threadd.apps.importer.destination import Destination
from threadd.apps.importer.history import History
from threadd.common.errors import Locked
from threadd.formats import messages
from threadd.formats.files import Conversation, values
from threadd.formats.files.model import Item, Record


def former_id(conversation: Conversation, item: Item | None) -> str | None:
    """The id that the first user message got. Unless the record has an id, so did the thread."""
    record = item.value if isinstance(item, Record) else None
    if conversation.format in messages.FORMATS or not (
        conversation.id and isinstance(record, dict)
    ):
        return None
    listed, turn = record.get("messages"), None
    for message in listed if isinstance(listed, list) else ():
        if not isinstance(message, dict) or message.keys().isdisjoint(("role", "parts")):
            return None
        # A message without a role was read as the user's.
        role = values.kind(message, "role") or "user"
        said = {key: value for key, value in message.items() if value is not None}
        turn = values.follow(v1.Turn(), turn, said | {"role": role})
        if role == "user":
            return turn.id
    return None


def without_misread(history: History, conversation: Conversation) -> Plan:
    """The thread without the turns of that reading, whose annotations pass to the right ones."""
    kept = []
    by_words = {_words(turn): turn for turn in conversation.turns if turn.role != "event"}
    for held in history.stored:
        right = by_words.get(_words(held))
        is_misread = held.id.startswith(values.DERIVED) and held.native.format in messages.FORMATS
        if not is_misread or (held.annotations and not right):
            kept.append(held)
        elif right:
            right.annotations.update(held.annotations)
    return Plan(kept)


def retire(destination: Destination, former: v1.Thread, conversation: Conversation) -> bool:
    """Delete the misread thread once the right one is stored. False if it has changed here."""
    right = destination.find(conversation.id)
    if right is None or right.turn_count < len(conversation.turns):
        return True
    turns = destination.read(former).stored
    is_imported = all(t.id.startswith(values.DERIVED) and not t.annotations for t in turns)
    if is_imported and former.title_generated and not (former.tags or former.metadata):
        with suppress(Locked):
            destination.write(v1.DeleteRequest(thread_id=former.id))
            return True
    return False


def _words(turn: v1.Turn) -> tuple[str, ...]:
    texts = (part.text or part.tool_call.id or part.tool_result.text for part in turn.parts)
    return turn.role, *filter(None, texts)
