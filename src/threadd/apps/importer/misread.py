"""Finds what the first release made of a tool's export, which it took for a list of messages.

That thread has a derived id, so importing the export under its own id would double it.
"""

from contextlib import suppress

from threadd import v1
from threadd.apps.importer.destination import Destination
from threadd.common.errors import Locked
from threadd.formats import messages
from threadd.formats.files import Conversation, values
from threadd.formats.files.model import Item, Record


def former_id(conversation: Conversation, item: Item | None) -> str | None:
    record = item.value if isinstance(item, Record) else None
    if conversation.format in messages.FORMATS or not (
        conversation.id and isinstance(record, dict)
    ):
        return None
    listed, turn = record.get("messages"), None
    for message in listed if isinstance(listed, list) else ():
        if not isinstance(message, dict) or message.keys().isdisjoint(("role", "parts")):
            return None
        # The id is that of the first user message, which is how one without a role was read.
        role = values.kind(message, "role") or "user"
        said = {key: value for key, value in message.items() if value is not None}
        turn = values.follow(v1.Turn(), turn, said | {"role": role})
        if role == "user":
            return turn.id
    return None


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
