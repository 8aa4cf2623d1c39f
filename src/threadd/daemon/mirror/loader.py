"""Creates a thread from a file that was found in the JSON store's directory."""

import asyncio
import hashlib
import logging
from collections.abc import Iterator

from threadd import v1
from threadd.common.errors import Error, InvalidInput, Reason
from threadd.daemon.core import artifacts, threads, times
from threadd.daemon.core.archive import load
from threadd.daemon.core.call import Call
from threadd.daemon.core.gc import collector, sweeper
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import create, fork
from threadd.daemon.core.turns import append
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.json import document
from threadd.formats import entries
from threadd.formats.files import Conversation, Origin, ore, settings, trees
from threadd.formats.messages.fields import Json

log = logging.getLogger(__name__)


class Loader:
    """Loads each thread whole or not at all. A fork loaded after its source shares its turns."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._new_uids: dict[str, str] = {}
        # Maps the digest of each prefix of a loaded history to the id of a thread that has it.
        self._holders: dict[bytes, str] = {}
        # The trees that were loaded from ore's files: each one's namespace, id and paths.
        self._trees: list[tuple[str, str, Conversation]] = []

    async def from_ore(self, namespace: str, id: str, record: Json) -> bytes:
        """Load it as `threadd import` would, so that importing the same file adds nothing."""
        call, conversation = Call(namespace, self._store.limits), ore.read(record, Origin())
        new = v1.CreateRequest(
            id=id, fields=conversation.fields, state=settings.first_state(conversation, id)
        )
        turns = v1.AppendRequest(thread_id=id, turns=conversation.turns)
        if conversation.created:
            times.assign(new.created_at, conversation.created)
            times.assign(new.updated_at, conversation.updated or conversation.created)
            turns.updated_at.CopyFrom(new.updated_at)
        steps = [create.create(call, new), append.append(call, turns)]

        def run(txn: Writer) -> bytes:
            for step in steps:
                step(txn)
            return threads.load(txn, namespace, id).uid

        uid = await self._store.write(run)
        if conversation.branches:
            self._trees.append((namespace, id, conversation))
        return uid

    async def add_branches(self) -> None:
        """Fork ore's threads for their other branches. Call it last, as a fork may have a file."""
        for namespace, id, tree in self._trees:
            call = Call(namespace, self._store.limits)
            holders = dict.fromkeys((turn.id for turn in tree.turns), id)
            for path in tree.branches:
                at = sum(turn.id in holders for turn in path)
                new = v1.CreateForkRequest(
                    source_id=holders[path[at - 1].id] if at else id,
                    id=trees.fork_id(id, path[at]),
                    at=at,
                    initiator=v1.Initiator(type="import"),
                )
                holders |= dict.fromkeys((turn.id for turn in path[at:]), new.id)
                try:
                    turns = v1.AppendRequest(thread_id=new.id, turns=path[at:])
                    steps = [fork.create_fork(call, new), append.append(call, turns)]
                    await self._store.write(lambda txn, steps: [step(txn) for step in steps], steps)
                except Error as error:
                    if error.reason != Reason.THREAD_EXISTS:
                        log.warning("a branch of an ore file was not loaded: %s", error.reason)

    async def from_entries(self, namespace: str, found: list[v1.Entry]) -> bytes:
        header, own = found[0].thread, [e for e in found[1:-1] if not e.HasField("file")]
        prefixes = list(_prefix_digests(namespace, header.thread, own))
        for length, prefix in enumerate(prefixes, 1):
            if prefix in self._holders:
                header.shared, header.shared_with = length, self._holders[prefix]
        entries.rename(header, own, self._new_uids)
        request = v1.LoadRequest(thread=header, entries=entries.after(own, header.shared))
        step = load.load(Call(namespace, self._store.limits), request)
        needed = set().union(*map(entries.artifact_ids, request.entries))
        contents = [
            await self._store_blob(*file)
            for id, file in document.file_contents(found).items()
            if id in needed
        ]

        def run(txn: Writer) -> str:
            for content in contents:
                artifacts.register(txn, namespace, content)
                collector.confirm_blob(txn, bytes.fromhex(content.sha256))
            return step(txn).thread.uid

        uid = self._new_uids[header.thread.uid] = await self._store.write(run)
        self._holders |= dict.fromkeys(prefixes[header.shared :], header.thread.id)
        return bytes.fromhex(uid)

    async def _store_blob(self, artifact: v1.Artifact, content: bytes) -> v1.Artifact:
        sha256 = hashlib.sha256(content).digest()
        if (sha256.hex(), len(content)) != (artifact.sha256, artifact.size):
            raise InvalidInput(f"its artifact {artifact.id} fails its checksum")
        artifacts.check_short_code(artifact.short_code)
        with sweeper.spool_file(self._store) as (path, _):
            await asyncio.to_thread(path.write_bytes, content)
            async with collector.storing_blob(self._store, sha256, path):
                pass  # No collector runs before the mirror has started, so the use can come later.
        artifact.ClearField("id")  # The id is derived again from the other fields.
        return artifact


def _prefix_digests(namespace: str, thread: v1.Thread, own: list[v1.Entry]) -> Iterator[bytes]:
    """For each turn, a digest of the thread's family and of all its turns up to that one."""
    chain = hashlib.sha256(f"{thread.lineage.root_uid or thread.uid}{namespace}".encode())
    for entry in own:
        if entry.HasField("turn"):
            chain.update(entry.turn.turn.SerializeToString(deterministic=True))
            yield chain.digest()
