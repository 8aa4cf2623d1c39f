"""Short ways to write turns and parts."""

from threadd import v1
from threadd.common import jsontext


def turn(role, *parts, **fields):
    content = [v1.Part(text=part) if isinstance(part, str) else part for part in parts]
    return v1.Turn(role=role, parts=content, **fields)


def native(format, message, **fields):
    data = jsontext.dumps(message).encode()
    return v1.Turn(native=v1.Native(format=format, data=data), **fields)


def call(id, name="look", arguments="{}"):
    return v1.Part(tool_call=v1.ToolCall(id=id, name=name, arguments=arguments))


def result(call_id, text="found", **fields):
    return v1.Part(tool_result=v1.ToolResult(call_id=call_id, text=text, **fields))


def reasoning(text, signature="", signature_format=""):
    thought = v1.Reasoning(text=text, signature=signature, signature_format=signature_format)
    return v1.Part(reasoning=thought)


def image(**fields):
    return v1.Part(image=v1.Media(**fields))


def file(**fields):
    return v1.Part(file=v1.Media(**fields))
