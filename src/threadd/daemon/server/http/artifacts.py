"""PutArtifact and GetArtifact, with the file's bytes as the body."""

import asyncio
import re
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.daemon.core.artifacts.media_types import OPAQUE
from threadd.daemon.server.dispatch import OneRequest
from threadd.daemon.server.handlers import METHODS
from threadd.daemon.server.http import connect, plain, plain_json
from threadd.daemon.server.http.bodies import Bodies, Encoding
from threadd.daemon.server.http.call import Call

# The types that no browser takes for a page or a script. Any other file is served as a download.
_HARMLESS = re.compile(r"(image/(png|jpeg|gif|webp)|(audio|video)/[\w.-]+|text/plain)(;[^,]*)?")
# curl claims this type for any body, unless it is told another.
_FORM = "application/x-www-form-urlencoded"


async def upload(request: Request, call: Call, bodies: Bodies) -> Response:
    await call.start(METHODS["PutArtifact"], plain.headers_of(request))
    media_type = connect.media_type_of(request.headers)
    if media_type == "multipart/form-data" or "content-encoding" in request.headers:
        raise InvalidInput("send the file's own bytes as the body: no form, and no compression")
    header = v1.PutArtifactRequest()
    if media_type not in (_FORM, OPAQUE):
        header.media_type = request.headers.get("content-type", "")
    if length := request.headers.get("content-length"):
        plain_json.parse({"size": length}, header)
    plain.fill(header, request)
    call.give(_pieces(header, request))
    reply = await bodies.encode(await anext(call), Encoding.PLAIN_JSON)
    return Response(reply, media_type=connect.JSON)


async def download(request: Request, call: Call, bodies: Bodies) -> Response:
    await call.start(METHODS["GetArtifact"], plain.headers_of(request))
    asked = v1.GetArtifactRequest(**request.path_params)
    plain.fill(asked, request)
    call.give(OneRequest(asked.SerializeToString()))
    first: Any = await anext(call)
    headers = _headers(first.artifact)
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(None, 304, headers)
    headers["content-length"] = str(first.artifact.size)
    if request.method == "HEAD":
        return Response(None, 200, headers)
    # A failure in the first piece still gets its status. A later one cuts the response short.
    return StreamingResponse(_content(await anext(call, None), call), 200, headers)


async def _pieces(header: v1.PutArtifactRequest, request: Request) -> AsyncIterator[bytes]:
    yield header.SerializeToString()
    try:
        async for data in request.stream():
            yield v1.PutArtifactRequest(data=data).SerializeToString()
    except ClientDisconnect:
        raise asyncio.CancelledError from None


async def _content(piece: Any, call: Call) -> AsyncIterator[bytes]:
    while piece is not None:
        yield piece.data
        piece = await anext(call, None)


def _headers(artifact: v1.Artifact) -> dict[str, str]:
    is_harmless = _HARMLESS.fullmatch(artifact.media_type)
    disposition = "inline" if is_harmless else "attachment"
    if artifact.name:
        disposition += f"; filename*=UTF-8''{quote(artifact.name, safe='')}"
    media_type = artifact.media_type.strip() if is_harmless else OPAQUE
    if media_type == "text/plain":
        media_type += "; charset=utf-8"  # A browser would take it for Windows-1252.
    return {
        "content-type": media_type,
        "content-disposition": disposition,
        "content-security-policy": "sandbox",
        "x-content-type-options": "nosniff",
        "referrer-policy": "no-referrer",
        # A browser may keep the file, but must show its token again before each use.
        "cache-control": "private, no-cache",
        "etag": f'"{artifact.id}"',
    }
