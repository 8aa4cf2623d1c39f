"""The API reference, made from the proto's comments."""

from collections.abc import Iterable, Iterator

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
)

_INTRODUCTION = """\
# API reference

Generated from [`proto/threadd/v1`](../../proto/threadd/v1) by `make generate`.
[Languages](../guides/languages.md) shows how to call it."""

Place = tuple[int, ...]


def markdown(descriptors: FileDescriptorSet) -> str:
    files = [_File(file) for file in descriptors.file]
    blocks = [_INTRODUCTION, *filter(None, (file.package_comment for file in files))]
    blocks += (block for file in files for block in file.services())
    for file in files:
        blocks += [f"## {file.name}", *file.types()]
    return "\n\n".join(blocks) + "\n"


class _File:
    """A place in a file is the field numbers and indexes that lead to it in its descriptor."""

    def __init__(self, file: FileDescriptorProto) -> None:
        self._file = file
        self._comments = {
            tuple(location.path): " ".join(location.leading_comments.split())
            for location in file.source_code_info.location
        }
        self.name = file.name.rpartition("/")[2]
        self.package_comment = self._comments[(file.PACKAGE_FIELD_NUMBER,)]

    def services(self) -> Iterator[str]:
        for index, service in enumerate(self._file.service):
            place = (self._file.SERVICE_FIELD_NUMBER, index)
            rows = (
                (
                    f"`{call.name}`",
                    "stream " * call.client_streaming + _link(call.input_type),
                    "stream " * call.server_streaming + _link(call.output_type),
                )
                for call in service.method
            )
            yield f"## {service.name}"
            yield from self._section(place, ("Call", "Request", "Reply"), rows)

    def types(self) -> Iterator[str]:
        for index, message in enumerate(self._file.message_type):
            rows = ((f"`{field.name}`", _type(message, field)) for field in message.field)
            yield f"### {message.name}"
            place = (self._file.MESSAGE_TYPE_FIELD_NUMBER, index)
            yield from self._section(place, ("Field", "Type"), rows)
        for index, enum in enumerate(self._file.enum_type):
            yield f"### {enum.name}"
            values = ((f"`{value.name}`",) for value in enum.value)
            yield from self._section((self._file.ENUM_TYPE_FIELD_NUMBER, index), ("Value",), values)

    def _section(
        self, place: Place, heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]
    ) -> Iterator[str]:
        yield self._comments[place]
        # In descriptor.proto, methods, fields and enum values are all field 2 of their parent.
        body = [(*row, self._comments[(*place, 2, index)]) for index, row in enumerate(rows)]
        if body:
            table = [(*heads, "Meaning"), ("---",) * (len(heads) + 1), *body]
            yield "\n".join(f"| {' | '.join(row)} |" for row in table)


def _type(message: DescriptorProto, field: FieldDescriptorProto) -> str:
    for entry in message.nested_type:
        if entry.options.map_entry and field.type_name.endswith(f".{entry.name}"):
            return "map of {} to {}".format(*(_type(entry, part) for part in entry.field))
    scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    name = _link(field.type_name) if field.type_name else scalar
    if field.proto3_optional:
        return f"optional {name}"
    if field.HasField("oneof_index"):
        return f"{name}, one of `{message.oneof_decl[field.oneof_index].name}`"
    return f"repeated {name}" if field.label == field.LABEL_REPEATED else name


def _link(full_name: str) -> str:
    name = full_name.rpartition(".")[2]
    return f"[{name}](#{name.lower()})" if full_name.startswith(".threadd.") else name
