"""The four message formats: a whole history as the fields of a provider's request."""

from collections import Counter
from collections.abc import Iterator

from threadd.apps.exporter.source import Source, line
from threadd.formats import messages
from threadd.formats.files import message_lists, values
from threadd.formats.messages.fields import Json


def write(format: str, source: Source) -> Iterator[bytes]:
    """With what stood beside the messages in a source of the same format, such as its tools."""
    rest = source.rest(format)
    emptied = [key for key in message_lists.LIST_KEYS if rest.get(key) == []]
    emptied += ["output"] if "input" in emptied else []
    beside = values.without(rest, *emptied, *message_lists.SYSTEM_KEYS)
    yield line(beside | fields(format, source))


def fields(format: str, source: Source) -> Json:
    """Every message, also those that a summary has replaced in Context."""
    request, repairs = messages.to_request(format, source.turns, source.file)
    if kinds := Counter(repair.kind for repair in repairs):
        changes = ", ".join(f"{kind} ({count:,})" for kind, count in sorted(kinds.items()))
        source.warn(f"changed to be valid {format}: {changes}")
    return request
