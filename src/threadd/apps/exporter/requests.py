"""Exports a whole thread as a provider's request, in one of the four message formats."""

from collections import Counter
from collections.abc import Iterator

from threadd.apps.exporter.source import Source, line
from threadd.formats.files import message_lists, values
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request import to_request


def write(format: str, source: Source) -> Iterator[bytes]:
    """Write the request. Fields such as `tools` are restored if it was imported in this format."""
    rest = source.rest(format)
    emptied = [key for key in message_lists.LIST_KEYS if rest.get(key) == []]
    emptied += ["output"] if "input" in emptied else []
    beside = values.without(rest, *emptied, *message_lists.SYSTEM_KEYS)
    yield line(beside | fields(format, source))


def fields(format: str, source: Source) -> Json:
    """Build the request from every message, even those that Context replaces with a summary."""
    request, repairs = to_request(format, source.turns, source.file)
    if kinds := Counter(repair.kind for repair in repairs):
        changes = ", ".join(f"{kind} ({count:,})" for kind, count in sorted(kinds.items()))
        source.warn(f"changed to be valid {format}: {changes}")
    return request
