"""Writes turns as a request, and reads a request back in a form that all formats share."""

from support import vendors

from threadd.common import jsontext
from threadd.formats import messages
from threadd.formats.messages.request import to_request


def write(format, *turns, artifacts=None):
    """A request that the vendor takes, and its repairs as (seq, kind)."""
    for seq, turn in enumerate(turns, 1):
        turn.seq = seq
    before = [turn.SerializeToString() for turn in turns]
    request, repairs = to_request(format, turns, (artifacts or {}).get)
    assert [turn.SerializeToString() for turn in turns] == before
    vendors.check(format, request)
    return request, [(repair.seq, repair.kind) for repair in repairs]


def as_messages(format, request):
    """The request's messages, with a system prompt that stands apart as the first."""
    listed = request[vendors.LIST_FIELD[format]]
    if "system" in request:
        return [{"role": "system", "content": request["system"]}, *listed]
    if "system_instruction" in request:
        return [{"role": "system"} | request["system_instruction"], *listed]
    return listed


def outline(format, request):
    """What the model reads, in order: (role, text), ("call", name, arguments), ("result", text)."""
    return outline_of(messages.to_turn(format, item) for item in as_messages(format, request))


def outline_of(turns):
    lines = []
    for turn in turns:
        for part in turn.parts:
            match part.WhichOneof("kind"):
                case "text":
                    lines.append((turn.role, part.text))
                case "tool_call":
                    lines.append(("call", part.tool_call.name, _compact(part.tool_call.arguments)))
                case "tool_result":
                    lines.append(("result", part.tool_result.text))
    return lines


def _compact(arguments):
    is_json = arguments.startswith("{") and arguments.endswith("}")
    return jsontext.dumps(jsontext.loads(arguments, "arguments")) if is_json else arguments


def context(thread, format="openai-chat", **options):
    """The thread's context, which the vendor takes. `exact` has its fractions as Decimal."""
    request = thread.context(format, **options)
    request.exact = jsontext.loads(request.proto.request, "the request")
    vendors.check(format, request.exact, prefill=not options.get("end_with_user"))
    return request


def kinds(request):
    """A context's repairs as (seq, kind), but for those that only took off a reply's fields."""
    return [(repair.seq, repair.kind) for repair in request.repairs if repair.kind != "reshaped"]


def spans(ranges):
    return [(span.first, span.last) for span in ranges]
