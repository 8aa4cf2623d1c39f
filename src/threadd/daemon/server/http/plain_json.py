"""Converts between the API's messages and JSON, in protobuf's mapping or as plain JSON.

Plain JSON differs in two ways. What a field holds as JSON text is a JSON value, and so is a
provider's message, which the mapping has in base64. And 64-bit integers are numbers.
"""

import base64
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted

# The fields that the proto documents as JSON. A test holds this list to the proto's comments.
JSON_FIELDS = frozenset(
    f"threadd.v1.{name}"
    for name in (
        "AnnotateRequest.values",
        "Annotated.values",
        "ArchivedAnnotations.values",
        "ArchivedState.values",
        "ContextResponse.request",
        "CreateRequest.state",
        "Data.value",
        "Filter.annotations",
        "GetStateResponse.values",
        "SetStateRequest.expected",
        "SetStateRequest.values",
        "StateChanged.values",
        "ToolResult.structured",
        "Turn.annotations",
        "Turn.state_delta",
    )
)
_NATIVE_DATA = "threadd.v1.Native.data"
# Here the empty text, which is no JSON, stands for a key that is not set. Plain JSON uses null.
_EXPECTED_STATE = "threadd.v1.SetStateRequest.expected"
# The first run is possessive, or a run of line breaks would take time by the square of its length.
_BASE64 = re.compile(r"[\w+/\r\n-]*+={0,2}\s*", re.ASCII)
_DURATION = "google.protobuf.Duration"
_WIDE_INTEGERS = (FieldDescriptor.CPPTYPE_INT64, FieldDescriptor.CPPTYPE_UINT64)
# How deep in a request a caller's own JSON can start. The rules check that JSON's own depth.
_REQUEST_DEPTH = 16


def to_binary(type_name: str, text: bytes, is_plain: bool, max_depth: int) -> bytes:
    """The request in protobuf's binary form. Only plain JSON is refused for an unknown field."""
    fields = jsontext.loads(text or b"{}", "the request", max_depth + _REQUEST_DEPTH)
    if not isinstance(fields, dict):
        raise InvalidInput(f"the request must be a JSON object with the fields of {type_name}")
    request = getattr(v1, type_name)()
    _rewrite(request.DESCRIPTOR, fields, _from_plain if is_plain else _from_mapping)
    return parse(fields, request, ignore_unknown_fields=not is_plain).SerializeToString()


def from_binary(type_name: str, data: bytes, is_plain: bool, max_depth: int) -> bytes:
    """The message as JSON, on one line."""
    message = getattr(v1, type_name).FromString(data)
    fields = json_format.MessageToDict(message)
    if is_plain:
        _rewrite(message.DESCRIPTOR, fields, lambda field, v: _to_plain(field, v, max_depth))
    return jsontext.encoded(fields)


def parse(fields: dict[str, Any], request: Message, ignore_unknown_fields: bool = False) -> Message:
    try:
        return json_format.ParseDict(fields, request, ignore_unknown_fields)
    except json_format.ParseError as error:
        unknown = None if ignore_unknown_fields else _unknown_field(request.DESCRIPTOR, fields)
        problem = unknown or " ".join(str(error).split())
        raise InvalidInput(
            f"the request is no valid {request.DESCRIPTOR.name}: {problem}"
        ) from None


@cache
def fields_of(descriptor: Descriptor) -> dict[str, FieldDescriptor]:
    """The message's fields, by both of the names that JSON may give them."""
    return {name: field for field in descriptor.fields for name in (field.name, field.json_name)}


def _unknown_field(descriptor: Any, fields: Any) -> str | None:
    """Name the first one, and where it belongs if that is one level down, as `user` in `fields`."""
    for name, value in fields.items() if isinstance(fields, dict) else ():
        if (field := fields_of(descriptor).get(name)) is None:
            holders = (each for each in descriptor.fields if name in _names_within(each))
            advice = f"its fields are {', '.join(each.json_name for each in descriptor.fields)}"
            if holder := next(holders, None):
                advice = f"put it within {quoted(holder.json_name)}"
            return f"{descriptor.name} has no field named {quoted(name)}; {advice}"
        for each in value if isinstance(value, list) else [value]:
            if _names_within(field) and (problem := _unknown_field(field.message_type, each)):
                return problem
    return None


def _names_within(field: FieldDescriptor) -> Collection[str]:
    kind = field.message_type
    return fields_of(kind) if kind and not kind.GetOptions().map_entry else ()


def _rewrite(
    descriptor: Descriptor, fields: Any, convert: Callable[[FieldDescriptor, Any], Any]
) -> None:
    """Convert each scalar and duration in place. `parse` refuses what is malformed."""
    if not isinstance(fields, dict):
        return
    for name, value in fields.items():
        if value is None or (field := fields_of(descriptor).get(name)) is None:
            continue
        if (kind := field.message_type) is None or kind.full_name == _DURATION:
            fields[name] = convert(field, value)
        elif not kind.GetOptions().map_entry:
            for each in value if isinstance(value, list) else [value]:
                _rewrite(kind, each, convert)
        elif isinstance(value, dict):
            entry = kind.fields_by_name["value"]
            for key, each in value.items():
                if entry.message_type:
                    _rewrite(entry.message_type, each, convert)
                else:
                    value[key] = convert(field if field.full_name in JSON_FIELDS else entry, each)


def _from_mapping(field: FieldDescriptor, value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else value


def _from_plain(field: FieldDescriptor, value: Any) -> Any:
    if field.full_name == _EXPECTED_STATE and value is None:
        return ""
    if field.full_name in JSON_FIELDS:
        return jsontext.dumps(value)
    if field.full_name == _NATIVE_DATA and isinstance(value, dict | list):
        return base64.b64encode(jsontext.encoded(value)).decode()
    if form := _missed_form(field, value):
        raise InvalidInput(f"{field.full_name} must be {form}")
    return _from_mapping(field, value)


def _missed_form(field: FieldDescriptor, value: Any) -> str | None:
    """What the value should have been, where protobuf's parser would not say."""
    if field.message_type:
        is_duration = isinstance(value, str) and value.endswith("s")
        return None if is_duration else 'a string of seconds, such as "3600s"'
    if field.type == field.TYPE_STRING and isinstance(value, int | Decimal | dict):
        return "a string"
    if not isinstance(value, str):
        return None
    if field.enum_type and value not in field.enum_type.values_by_name:
        return f"one of {', '.join(field.enum_type.values_by_name)}"
    # The parser would drop whatever is not base64, and store what is left.
    if field.type == field.TYPE_BYTES and not _BASE64.fullmatch(value):
        return "a JSON object, or base64" if field.full_name == _NATIVE_DATA else "base64"
    return None


def _to_plain(field: FieldDescriptor, value: Any, max_depth: int) -> Any:
    """What turns out not to be JSON stays as the mapping has it."""
    if field.cpp_type in _WIDE_INTEGERS:
        return list(map(int, value)) if isinstance(value, list) else int(value)
    with suppress(InvalidInput):
        if field.full_name in JSON_FIELDS:
            return jsontext.loads(value, field.name, max_depth + _REQUEST_DEPTH)
        if field.full_name == _NATIVE_DATA:
            message = jsontext.loads(base64.b64decode(value), field.name, max_depth)
            return message if isinstance(message, dict | list) else value
    return value
