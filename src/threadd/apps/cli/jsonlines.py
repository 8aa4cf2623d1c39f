"""`--json`: one object a line, with the proto's field names, defaults, and counts as numbers."""

import base64
import codecs
import math
import re
import sys
from collections.abc import Mapping
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from threadd.apps.cli import safetext
from threadd.common import jsontext


def emit(value: Message | Mapping[str, Any]) -> None:
    """Print a message, or a dict that may hold messages."""
    emit_text(jsontext.dumps_plain(value, default=plain))


def emit_text(text: str) -> None:
    """Print JSON text without parsing it, so that its numbers keep every digit."""
    if codecs.lookup(sys.stdout.encoding or "utf-8").name != "utf-8":
        text = re.sub(r"[^\x00-\x7f]+", _escaped, text)
    sys.stdout.write(safetext.json(text) + "\n")


def print_value(text: str) -> None:
    """Print JSON text: indented on a terminal, else on one line."""
    emit_text(jsontext.reformatted(text, indent=2) if sys.stdout.isatty() else compact(text))


def compact(text: str) -> str:
    """JSON text on one line."""
    return jsontext.reformatted(text, separators=jsontext.COMPACT)


def _escaped(found: re.Match[str]) -> str:
    return jsontext.dumps_plain(found[0], ensure_ascii=True)[1:-1]


def plain(message: Any) -> Any:
    # Protobuf's JSON mapping is not used, because it writes 64-bit numbers as strings.
    if isinstance(message, Timestamp | Duration):
        return message.ToJsonString()
    return {
        field.name: _value(field, getattr(message, field.name))
        for field in message.DESCRIPTOR.fields
        # Absent usage means that nothing was spent, so it is printed as zeros.
        if not field.has_presence or message.HasField(field.name) or field.name == "usage"
    }


def _value(field: FieldDescriptor, value: Any) -> Any:
    if isinstance(value, str | Message):
        return value
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else jsontext.dumps_plain(value)
    if isinstance(value, int):
        known = field.enum_type.values_by_number if field.enum_type else {}
        return known[value].name if value in known else value
    if isinstance(value, Mapping):
        return {key: _value(field, value[key]) for key in sorted(value)}
    return [_value(field, item) for item in value]
