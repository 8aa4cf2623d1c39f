"""PutArtifact: receive into the spool, check, store the bytes, and only then refer to them."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from google.protobuf.message import Message

from threadd import v1
from threadd.common.errors import Error, InvalidInput
from threadd.common.limits import Limits, check_name
from threadd.daemon.core import artifacts, owners, threads
from threadd.daemon.core.artifacts import media_types, references
from threadd.daemon.core.artifacts.images import ImageChecker
from threadd.daemon.core.call import Call
from threadd.daemon.core.gc import collector, sweeper
from threadd.daemon.core.idempotency import IdempotentStep, canonical, idempotent
from threadd.daemon.core.store import Store
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage import disk, keys
from threadd.daemon.storage.engine import Writer, any_under
from threadd.formats.messages.request.attachments import IMAGE_TYPES


async def put(
    store: Store, images: ImageChecker, namespace: str, pieces: AsyncIterator[v1.PutArtifactRequest]
) -> Message:
    header = await anext(pieces, None)
    if header is None:
        raise InvalidInput("the upload is empty; its first message must name a scope")
    check_name(header.name, "name")
    check_name(header.tool_call_id, "tool_call_id")
    artifacts.check_short_code(header.short_code)
    store.limits.check("max_artifact_bytes", header.size, "the artifact")
    claim = media_types.claimed(header)

    with disk.naming_a_full_disk(), sweeper.spool_file(store) as spooled:
        upload = _Upload(*spooled)
        await upload.add(header.data, store.limits)
        header.ClearField("data")
        async for piece in pieces:
            await upload.add(piece.data, store.limits)
            if header.size_follows and piece.HasField("size"):
                header.size = piece.size
        if header.size_follows and not header.HasField("size"):
            raise InvalidInput("size_follows is set, but the upload ended without a size")
        if header.HasField("size") and header.size != upload.size:
            raise InvalidInput(f"size is {header.size:,}, but {upload.size:,} bytes were sent")

        sha256 = upload.hash.digest()
        content = v1.Artifact(sha256=sha256.hex(), size=upload.size, media_type=media_types.OPAQUE)
        content.short_code = header.short_code
        if not header.opaque:
            content.media_type = media_types.decide(claim, upload.start)
        if content.media_type in IMAGE_TYPES:
            content.width, content.height = await images.size_of(upload.path, content.media_type)

        def refer(txn: Writer) -> v1.PutArtifactResponse:
            owner = owners.resolve(txn, namespace, header.scope)
            artifact = references.add(txn, owner, content, header.name, header.tool_call_id)
            threads.keep_alive(txn, owner.thread)
            collector.confirm_blob(txn, sha256)
            return v1.PutArtifactResponse(artifact=artifact)

        step = idempotent(Call(namespace, store.limits), header, refer, sha256 + canonical(header))
        committing = asyncio.create_task(_commit(store, sha256, upload.path, step))
        try:
            return await asyncio.shield(committing)
        finally:
            # A caller that hangs up must not free the blob's lock before the commit is through.
            await asyncio.gather(committing, return_exceptions=True)


async def _commit(store: Store, sha256: bytes, upload: Path, step: IdempotentStep) -> Message:
    try:
        async with collector.storing_blob(store, sha256, upload):
            crash_point("before_reference")
            return await store.write(step)
    finally:
        # The blob is unused if the write failed, or was a retry whose reference has since gone.
        # If discarding it fails too, the collector finds it later.
        with suppress(Error):
            if not await store.read(any_under, keys.blob_uses(sha256)):
                await collector.discard_if_unused(store, sha256)


class _Upload:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self._file = path, file
        self.hash = hashlib.sha256()
        self.size = 0
        self.start = b""

    async def add(self, data: bytes, limits: Limits) -> None:
        self.size += len(data)
        limits.check("max_artifact_bytes", self.size, "the artifact")
        self.start += data[: media_types.START_BYTES - len(self.start)]
        if data:
            await asyncio.to_thread(self._write, data)

    def _write(self, data: bytes) -> None:
        self.hash.update(data)
        self._file.write(data)
        self._file.flush()
