"""Parts that every format derives in the same way."""

from collections.abc import Iterable
from typing import Any

from threadd import v1
from threadd.common import jsontext
from threadd.common.errors import InvalidInput, quoted
from threadd.formats.messages.fields import Json


def data(kind: str, block: Json, at: str) -> v1.Part:
    """Keep a block of an unknown kind whole, as a data part."""
    if kind.endswith(("_delta", ".delta")):
        raise InvalidInput(
            f"{at.rstrip('.') or 'the message'} is a streaming fragment ({quoted(kind)}), which a"
            " turn cannot hold; publish fragments, and append the finished message"
        )
    return v1.Part(data=v1.Data(kind=jsontext.well_formed(kind), value=jsontext.dumps(block)))


def reasoning(text: str, signature: str = "", format: str = "") -> v1.Part:
    """A reasoning part. `format` is recorded only with a signature, as the format that signed."""
    signed_by = format if signature else ""
    return v1.Part(
        reasoning=v1.Reasoning(text=text, signature=signature, signature_format=signed_by)
    )


def tool_call(id: str, name: str, arguments: str) -> v1.Part:
    return v1.Part(tool_call=v1.ToolCall(id=id, name=name, arguments=arguments))


def value_result(call_id: str, name: str, value: Any, is_error: bool = False) -> v1.Part:
    """A tool result from what the tool returned: a string, or any other JSON value."""
    result = v1.ToolResult(call_id=call_id, name=name, is_error=is_error)
    if isinstance(value, str):
        result.text = jsontext.well_formed(value)
    else:
        result.text = result.structured = jsontext.dumps(value)
    return v1.Part(tool_result=result)


def tool_result(
    call_id: str, name: str, content: Iterable[v1.Part], is_error: bool = False
) -> v1.Part:
    """Build a tool result from its content. Unknown blocks become JSON in its text."""
    lines = []
    media = []
    for part in content:
        kind = part.WhichOneof("kind")
        if kind in ("image", "file"):
            media.append(getattr(part, kind))
        else:
            lines.append(part.text or part.data.value)
    result = v1.ToolResult(
        call_id=call_id, name=name, text="\n".join(lines), media=media, is_error=is_error
    )
    return v1.Part(tool_result=result)
