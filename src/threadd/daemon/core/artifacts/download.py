"""GetArtifact and ListArtifacts."""

from collections.abc import AsyncIterator

from threadd import v1
from threadd.common.errors import Error, InvalidInput, Reason, quoted
from threadd.daemon.core import artifacts, owners, paging
from threadd.daemon.core.artifacts import references
from threadd.daemon.core.store import Store
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader


async def get(
    store: Store, namespace: str, request: v1.GetArtifactRequest
) -> AsyncIterator[v1.GetArtifactResponse]:
    artifact = await store.read(_find, namespace, request)
    yield v1.GetArtifactResponse(artifact=artifact)
    try:
        async for piece in store.engine.blobs.read(bytes.fromhex(artifact.sha256)):
            yield v1.GetArtifactResponse(data=piece)
    except Error as error:
        # A missing blob is no damage if its artifact was released meanwhile. The short code tells,
        # since the same bytes get another one when they are put again.
        if error.reason == Reason.DAMAGED:
            await store.read(artifacts.by_short_code, namespace, artifact.short_code)
        raise


def _find(txn: Reader, namespace: str, request: v1.GetArtifactRequest) -> v1.Artifact:
    which = request.WhichOneof("artifact")
    if which is None:
        raise InvalidInput("choose the artifact by one of id, name and short_code")
    if which == "short_code":
        return artifacts.by_short_code(txn, namespace, request.short_code)
    owner = owners.resolve(txn, namespace, request.scope)
    if which == "id":
        return artifacts.reach(txn, owner, request.id)
    if (found := artifacts.find_by_name(txn, owner, request.name)) is None:
        raise artifacts.not_found(f"the name {quoted(request.name)}")
    return found


async def list_references(
    store: Store, namespace: str, request: v1.ListArtifactsRequest
) -> AsyncIterator[v1.ListArtifactsResponse]:
    def next_page(txn: Reader, token: str) -> v1.ListArtifactsResponse:
        owner = owners.resolve(txn, namespace, request.scope).key
        low = b""
        if token:
            listed, low = paging.parse_token(token, "a", 2)
            if listed != owner or len(low) != 8 + keys.ID_BYTES:
                raise paging.foreign_token()
        found, following = paging.first_page(
            references.of(txn, owner, low), lambda reference: reference[1].ByteSize()
        )
        return v1.ListArtifactsResponse(
            artifacts=[row.artifact for _, row in found],
            resume_token=following and paging.make_token("a", owner, following[0]),
        )

    token = request.resume_token
    while True:
        page = await paging.read(store.engine, next_page, token)
        yield page
        if not (token := page.resume_token):
            return
