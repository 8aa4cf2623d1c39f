"""Verify: checks the rows of one snapshot in a worker process, and then the artifacts' files."""

from collections.abc import Iterator
from contextlib import suppress

from google.protobuf.message import DecodeError

from threadd import v1
from threadd.common.errors import Error, Reason, quoted
from threadd.daemon.admin import audit
from threadd.daemon.admin.audit.auditor import CORRUPT, INCONSISTENT, Findings, name_threads
from threadd.daemon.admin.progress import ProgressStream
from threadd.daemon.core import paging
from threadd.daemon.core.store import Store
from threadd.daemon.core.turns import history
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Progress, Reader
from threadd.daemon.workers import process

_PAGE_PROBLEMS = 50


async def verify(store: Store, stream: ProgressStream[v1.VerifyResponse]) -> None:
    try:
        async with store.engine.snapshot() as snapshot:
            findings = await process.run(stream.begin("checking rows"), audit.check, snapshot)
    except Error as error:
        if error.reason != Reason.DAMAGED:
            raise
        # A damaged page can crash the process that maps it, so the daemon skips the artifacts.
        findings, files = Findings(), 0
        findings.add(v1.Problem(kind=CORRUPT, message=str(error)))
    else:
        files = await _check_blobs(store, findings, stream.begin("checking artifacts"))
    for start in range(0, len(findings.listed), _PAGE_PROBLEMS):
        problems = findings.listed[start : start + _PAGE_PROBLEMS]
        await stream.send(v1.VerifyResponse(problems=problems))
    verified = v1.Verified(
        threads=findings.threads, turns=findings.turns, artifacts=files, problems=findings.count
    )
    await stream.send(v1.VerifyResponse(verified=verified))


async def _check_blobs(store: Store, findings: Findings, progress: Progress) -> int:
    files = 0
    async for sha256 in paging.scan_groups(store.engine, keys.BLOB_USE, _blob_of):
        await _check_blob(store, sha256, findings)
        files += 1
        progress(files, 0)
    return files


def _blob_of(txn: Reader, use: bytes, value: bytes) -> tuple[bytes, bytes]:
    sha256 = keys.leading_sha256(use)
    return sha256, sha256


async def _check_blob(store: Store, sha256: bytes, findings: Findings) -> None:
    """Check against the live store, not the snapshot: a file is deleted with its last reference."""
    # The lock is taken only for a second look, so that uploads do not wait for sound files.
    if await _problem_with(store, sha256):
        async with store.blob_lock(sha256):
            if problem := await _problem_with(store, sha256):
                findings.add(problem)


async def _problem_with(store: Store, sha256: bytes) -> v1.Problem | None:
    size, damage = 0, ""
    try:
        async for piece in store.engine.blobs.read(sha256):
            size += len(piece)
    except OSError as error:
        damage = f"the artifact's file {sha256.hex()} cannot be read: {error.strerror}"
    except Error as error:
        if error.reason != Reason.DAMAGED:
            raise
        damage = str(error)
    return await store.read(_describe, sha256, size, damage)


def _describe(txn: Reader, sha256: bytes, size: int, damage: str) -> v1.Problem | None:
    for artifact, _ in txn.scan(keys.blob_uses(sha256)):
        problem = v1.Problem(kind=CORRUPT, message=damage, key=(keys.ARTIFACT + artifact).hex())
        if not damage:
            row = txn.get(keys.ARTIFACT + artifact)
            if row is None or _size_in(row) in (None, size):
                continue
            problem.kind = INCONSISTENT
            problem.message = f"the artifact's file {sha256.hex()} has another size than recorded"
        with suppress(DecodeError):
            name_threads(txn, _users(txn, artifact), problem)
        if problem.thread_ids:
            names = ", ".join(map(quoted, problem.thread_ids))
            problem.message = f"an artifact of {names}: {problem.message}"
        return problem
    return None


def _size_in(row: bytes) -> int | None:
    try:
        return v1.Artifact.FromString(row).size
    except DecodeError:  # The audit has already reported this row.
        return None


def _users(txn: Reader, artifact: bytes) -> Iterator[bytes]:
    for user, _ in txn.scan(keys.ARTIFACT_USE + artifact):
        if (uid := keys.owning_thread(user)) is not None:
            yield uid
        elif turn := keys.using_turn(user):
            yield from (uid for uid, _ in history.holders(txn, *turn))
