"""Scope: access to the state, records and artifacts of a thread, user, app or namespace."""

from typing import Any

from threadd import v1
from threadd.client.aio import runtime
from threadd.client.aio.connection import Connection
from threadd.client.aio.records import Records
from threadd.client.aio.state import State
from threadd.client.aio.streams import Stream
from threadd.client.arguments import build
from threadd.client.results import Artifact
from threadd.common.errors import InvalidInput


class Scope:
    """An owner of state, records and artifacts."""

    def __init__(self, connection: Connection, scope: v1.Scope) -> None:
        self._connection = connection
        self._scope = scope

    @property
    def state(self) -> State:
        return State(self._connection, self._scope)

    @property
    def records(self) -> Records:
        return Records(self._connection, self._scope)

    async def render(self, template: str) -> str:
        """Fill `{key}`, `{key?}` and `{artifact.NAME}` from this owner's state and artifacts."""
        request = build(v1.RenderRequest, scope=self._scope, template=template)
        return str((await self._connection.call(request)).text)

    async def put_artifact(
        self,
        data: bytes | bytearray | memoryview,
        *,
        name: str | None = None,
        media_type: str | None = None,
        tool_call_id: str | None = None,
        opaque: bool = False,
        short_code: str | None = None,
        request_id: str | None = None,
    ) -> Artifact:
        """Store a file, and add a reference to it. With `opaque`, its content is not checked.

        `short_code` is for importers.
        """
        try:
            content = memoryview(data).cast("B")
        except TypeError:
            raise InvalidInput(f"data cannot be a {type(data).__name__}: give bytes") from None
        header = build(
            v1.PutArtifactRequest,
            request_id=request_id,
            scope=self._scope,
            name=name,
            media_type=media_type,
            tool_call_id=tool_call_id,
            opaque=opaque,
            short_code=short_code,
            size=len(content),
        )
        return Artifact((await self._connection.upload(header, content)).artifact)

    async def get_artifact(
        self, id: str | None = None, *, name: str | None = None, short_code: str | None = None
    ) -> bytes:
        """A file's bytes, by its id, the name of its newest reference, or its short code."""
        request = self._artifact_request(id, name, short_code)

        async def download(timeout: float | None) -> bytes:
            # The stream cannot resume, so one that breaks starts over.
            chunks = Stream(self._connection, request, lambda page: [page.data], timeout)
            return b"".join(await chunks.all())

        return await self._connection.retry(download)

    async def artifact_info(
        self, id: str | None = None, *, name: str | None = None, short_code: str | None = None
    ) -> Artifact:
        """Describe the artifact that `get_artifact` would fetch."""
        request = self._artifact_request(id, name, short_code)
        async with Stream(self._connection, request, lambda page: [page.artifact]) as pages:
            return Artifact(await anext(pages))

    @runtime.opens
    async def artifacts(self) -> Stream[Artifact]:
        """This owner's references, oldest first."""
        request = v1.ListArtifactsRequest(scope=self._scope)
        return await Stream(self._connection, request, _artifacts)._open()

    async def release_artifact(
        self, id: str, *, name: str | None = None, request_id: str | None = None
    ) -> int:
        """Drop the references to a file, or only those with `name`, and return how many."""
        request = build(
            v1.ReleaseArtifactRequest, request_id=request_id, scope=self._scope, id=id, name=name
        )
        return int((await self._connection.call(request)).released)

    def _artifact_request(
        self, id: str | None, name: str | None, short_code: str | None
    ) -> v1.GetArtifactRequest:
        if [id, name, short_code].count(None) != 2:
            raise InvalidInput("choose the artifact by exactly one of id, name and short_code")
        scope = self._scope if short_code is None else None
        return build(v1.GetArtifactRequest, scope=scope, id=id, name=name, short_code=short_code)


def _artifacts(page: Any) -> list[Artifact]:
    return [Artifact(artifact) for artifact in page.artifacts]
