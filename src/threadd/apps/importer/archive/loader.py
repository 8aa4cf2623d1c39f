"""Sends an archive's entries to the Load call, first uploading the artifacts that they need."""

import tempfile
from contextlib import ExitStack

import threadd
from threadd import v1
from threadd.apps.importer.job import ATTEMPTS, BATCH_BYTES
from threadd.common.errors import InvalidInput, NotFound, Reason, quoted
from threadd.formats import entries

# The namespace holds each upload under this name until its Load, so that it is not collected.
_PENDING_NAME = "threadd.import"
_OPAQUE = "application/octet-stream"


class Loader:
    """Keeps an archive's files on disk, since any later thread may need one."""

    def __init__(self, db: "threadd.Client") -> None:
        self._db = db
        self._spool = tempfile.SpooledTemporaryFile(BATCH_BYTES, prefix="threadd-")  # noqa: SIM115
        # By id: the artifact, and where its bytes start and end in the spool.
        self._files: dict[str, tuple[v1.Artifact, int, int]] = {}
        self._end = 0
        self._stored: set[str] = set()

    def close(self) -> None:
        self._spool.close()

    def keep(self, piece: v1.ArchivedFile) -> None:
        artifact, start = piece.artifact, self._end
        if (known := self._files.get(artifact.id)) and known[2] == start < known[1] + artifact.size:
            artifact, start, _ = known
        self._spool.seek(self._end)
        self._end += self._spool.write(piece.data)
        # Copy the artifact, because a reference into `piece` would keep the piece's bytes in
        # memory.
        copy = v1.Artifact.FromString(artifact.SerializeToString())
        self._files[artifact.id] = copy, start, self._end

    def load(self, request: v1.LoadRequest) -> v1.LoadResponse:
        needed = set().union(*map(entries.artifact_ids, request.entries))
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                reply = self._load(request, needed - self._stored)
                break
            except NotFound as error:
                if error.reason != Reason.ARTIFACT_NOT_FOUND or not attempts_left:
                    raise
                # An artifact was deleted after its upload, perhaps by another import. Upload again.
                self._stored -= needed
        self._stored |= needed
        return reply

    def _load(self, request: v1.LoadRequest, missing: set[str]) -> v1.LoadResponse:
        with ExitStack() as waiting:
            for artifact_id in sorted(missing):
                stored = self._put(artifact_id)
                waiting.callback(self._db.release_artifact, stored, name=_PENDING_NAME)
                if stored != artifact_id:
                    raise InvalidInput(f"the archive's file {artifact_id} fails its checksum")
            reply: v1.LoadResponse = self._db.call(request)
        return reply

    def _put(self, artifact_id: str) -> str:
        if artifact_id not in self._files:
            raise InvalidInput(f"the archive lacks the file {quoted(artifact_id)}")
        artifact, start, end = self._files[artifact_id]
        self._spool.seek(start)
        return self._db.put_artifact(
            self._spool.read(end - start),
            name=_PENDING_NAME,
            media_type=artifact.media_type,
            opaque=artifact.media_type == _OPAQUE,
            short_code=artifact.short_code,
        ).id
