"""Serves artifacts and the files inside turns, in ways that let no script in them run."""

import re
from urllib.parse import quote

from starlette.responses import RedirectResponse, Response

from threadd.apps.web import conversation, parts
from threadd.apps.web.visit import Visit
from threadd.common.errors import NotFound, Reason

TEXT = re.compile(r"text/.*|.*[/+](json|xml|yaml|toml|javascript)")


async def short_link(visit: Visit) -> Response:
    code = visit.request.path_params["code"]
    artifact = await visit.db.artifact_info(short_code=code)
    return _file(await visit.db.get_artifact(short_code=code), artifact.media_type, artifact.name)


async def media(visit: Visit) -> Response:
    """Serve a turn's `n`th image or file, counting from 0."""
    thread, place = await visit.thread(), visit.number("n")
    turn = await conversation.turn_at(thread, visit.number("seq"))
    await conversation.info(visit, thread)
    for found in parts.media(turn)[place : place + 1]:
        if found.artifact_id:
            artifact = await thread.artifact_info(found.artifact_id)
            return RedirectResponse(f"a/{artifact.short_code}")
        if found.HasField("inline"):
            return _file(found.inline, found.media_type, found.name)
    raise NotFound(f"turn {turn.seq} holds no such file", Reason.ARTIFACT_NOT_FOUND)


def _file(data: bytes, claimed: str, name: str) -> Response:
    """A picture as itself, text of any kind as plain text, and the rest as a download."""
    claimed = claimed.partition(";")[0].strip().lower()
    if claimed in parts.PICTURES:
        media_type, disposition = claimed, "inline"
    elif TEXT.fullmatch(claimed):
        media_type, disposition = "text/plain", "inline"
    else:
        media_type, disposition = "application/octet-stream", "attachment"
    if name:
        disposition += f"; filename*=UTF-8''{quote(name[-200:], safe='')}"
    headers = {
        "Content-Disposition": disposition,
        "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    }
    return Response(data, media_type=media_type, headers=headers)
