"""What choosing a window needs to know of a turn, without the turn's bulk."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from threadd import v1
from threadd.common import jsontext
from threadd.daemon.core.context.estimate import Attachment, Weight
from threadd.formats.messages import request, speakers
from threadd.formats.messages.request import attachments, links

# The key of a reply's metadata that may hold the `window` of the Context that it answers.
WINDOW_KEY = "threadd.window"


class Survey(NamedTuple):
    # A serialized Turn, from `outline`.
    outline: bytes
    weight: Weight
    attachments: Sequence[Attachment]
    parts: int


def outline(turn: v1.Turn) -> v1.Turn:
    """The turn's role, and the kinds and ids of its parts, which show where to cut a history."""
    bare = v1.Turn(role=turn.role, native=v1.Native(format=turn.native.format))
    if WINDOW_KEY in turn.metadata:
        bare.metadata[WINDOW_KEY] = turn.metadata[WINDOW_KEY]
    last_kind = None
    for part in turn.parts:
        match kind := part.WhichOneof("kind"):
            case "tool_call":
                bare.parts.add(tool_call={"id": part.tool_call.id, "name": part.tool_call.name})
            case "tool_result":
                result = part.tool_result
                ids = {"call_id": result.call_id, "name": result.name}
                bare.parts.add(tool_result=ids | {"is_running": result.is_running})
            case "data" if speakers.is_system_prompt(part):
                bare.parts.append(part)
            case "data":
                link = links.link_of(part)
                value = jsontext.dumps({link.key: link.id} if link else {})
                bare.parts.add(data={"kind": part.data.kind, "value": value})
            case "reasoning" if kind != last_kind:
                bare.parts.add(reasoning={})
            case _ if kind != last_kind:
                bare.parts.add(text="")
        last_kind = kind
    return bare


def attachments_in(
    turn: v1.Turn, format: str, measure: Callable[[bytes, str], Attachment] | None = None
) -> Iterator[Attachment]:
    """In the order of `media_in`. An artifact is not measured, and inline bytes need `measure`."""
    for speaker, part in speakers.attributed(turn.role, turn.parts):
        match kind := part.WhichOneof("kind"):
            case "image" | "file":
                held, role = [getattr(part, kind)], speaker
            case "tool_result":
                held, role = list(part.tool_result.media), "tool"
            case _:
                continue
        for media in held:
            media_type = attachments.type_of(media)
            if media.artifact_id:
                yield Attachment(media.media_type, artifact_id=media.artifact_id, role=role)
            elif media.inline and measure:
                yield carried(measure(media.inline, media_type), format, role)
            else:
                media_type = media_type or (attachments.ANY_IMAGE if kind == "image" else "")
                address = v1.Media(url=media.url, media_type=media_type)
                yield Attachment(media_type, is_carried=request.carries(format, address, role))


def carried(measured: Attachment, format: str, role: str) -> Attachment:
    """The attachment, marked if the format carries it from this role."""
    media_type = "image/png" if measured.width else measured.media_type  # It can be converted.
    is_carried = request.carries(format, v1.Media(media_type=media_type), role)
    return measured._replace(is_carried=is_carried and not measured.is_text)
