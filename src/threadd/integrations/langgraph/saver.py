"""LangGraph's checkpointer interface."""

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import _Transcript, _TranscriptRef

from threadd import InvalidInput
from threadd.common.errors import quoted
from threadd.integrations._fields import given
from threadd.integrations._shared import AnyClient, Clients
from threadd.integrations.langgraph import _adoption as adoption
from threadd.integrations.langgraph import _copy as copying
from threadd.integrations.langgraph import _deltas as deltas
from threadd.integrations.langgraph import _prune as pruning
from threadd.integrations.langgraph import _transcripts as transcripts
from threadd.integrations.langgraph import _write as writing
from threadd.integrations.langgraph._cache import Cache
from threadd.integrations.langgraph._link import Link, run_blocking
from threadd.integrations.langgraph._list import Listing, thread_ids
from threadd.integrations.langgraph._read import namespace_of
from threadd.integrations.langgraph._thread import Thread

_STRATEGIES = {"keep_latest": pruning.keep_latest, "delete": pruning.delete_thread}


class ThreaddSaver(BaseCheckpointSaver[Any]):
    """Keeps checkpoints in the thread named by `thread_id`, and each message only once.

    The thread's turns keep all that was said in the channel `messages_key`, and a run starts with
    what other programs have added to them. Neither holds if `messages_key` is None or `serde`
    encrypts. A thread gets the `user`, `app` and `ttl` that it lacks. `user_id` in a config
    takes the place of `user`.
    """

    def __init__(
        self,
        *,
        client: AnyClient | None = None,
        serde: SerializerProtocol | None = None,
        messages_key: str | None = "messages",
        user: str | None = None,
        app: str | None = None,
        ttl: float | timedelta | None = None,
    ) -> None:
        super().__init__(serde=serde)
        self._clients = Clients(client)
        self._messages_key = messages_key
        self._fields = given(user=user, app=app, ttl=ttl)
        self._cache = Cache()

    def get_next_version(self, current: Any, channel: None) -> Any:
        """Use the version format of LangGraph's own savers, so that copied threads still sort."""
        if isinstance(current, int | float):
            return current + 1
        return f"{int((current or '0').partition('.')[0]) + 1:032}"

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return run_blocking(adoption.get_tuple(self._locate(self._link(), config)[0], config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await adoption.get_tuple(self._locate(await self._alink(), config)[0], config)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        listing = Listing(self._link(), self._thread, config, filter, before, limit)
        while found := run_blocking(listing.next()):
            yield found

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        listing = Listing(await self._alink(), self._thread, config, filter, before, limit)
        while found := await listing.next():
            yield found

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread, *_ = self._locate(self._link(), config)
        return run_blocking(writing.put(thread, config, checkpoint, metadata, new_versions))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread, *_ = self._locate(await self._alink(), config)
        return await writing.put(thread, config, checkpoint, metadata, new_versions)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        run_blocking(self._put_writes(self._link(), config, writes, task_id, task_path))

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await self._put_writes(await self._alink(), config, writes, task_id, task_path)

    def get_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        thread, namespace, _ = self._locate(self._link(), config)
        return run_blocking(transcripts.get(thread, namespace, ref))

    async def aget_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        thread, namespace, _ = self._locate(await self._alink(), config)
        return await transcripts.get(thread, namespace, ref)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return run_blocking(deltas.histories(*self._locate(self._link(), config), channels))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await deltas.histories(*self._locate(await self._alink(), config), channels)

    def delete_thread(self, thread_id: str) -> None:
        self.prune([thread_id], strategy="delete")

    async def adelete_thread(self, thread_id: str) -> None:
        await self.aprune([thread_id], strategy="delete")

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        run_blocking(self._prune(self._link(), thread_ids, strategy))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await self._prune(await self._alink(), thread_ids, strategy)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        run_blocking(self._delete_for_runs(self._link(), run_ids))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await self._delete_for_runs(await self._alink(), run_ids)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        link = self._link()
        threads = self._thread(link, source_thread_id), self._thread(link, target_thread_id)
        run_blocking(copying.copy_thread(self, *threads))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        link = await self._alink()
        threads = self._thread(link, source_thread_id), self._thread(link, target_thread_id)
        await copying.copy_thread(self, *threads)

    def copy_from(
        self, source: BaseCheckpointSaver[Any], thread_ids: Sequence[str] | None = None
    ) -> int:
        """Copy the checkpoints of another saver, by default of all its threads, and count them."""
        return run_blocking(self._copy_from(self._link(), source, thread_ids))

    async def acopy_from(
        self, source: BaseCheckpointSaver[Any], thread_ids: Sequence[str] | None = None
    ) -> int:
        """`copy_from`, through the source's async methods."""
        return await self._copy_from(await self._alink(), source, thread_ids)

    async def _put_writes(
        self,
        link: Link,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str,
    ) -> None:
        placed = [(task_path, task_id, index, *write) for index, write in enumerate(writes)]
        await writing.put_writes(self._locate(link, config)[0], config, placed, in_a_run=True)

    async def _prune(self, link: Link, ids: Sequence[str], strategy: str) -> None:
        if strategy not in _STRATEGIES:
            raise InvalidInput(f"strategy cannot be {quoted(strategy)}: use keep_latest or delete")
        for id in _require_list("thread_ids", ids):
            await _STRATEGIES[strategy](self._thread(link, id))

    async def _delete_for_runs(self, link: Link, run_ids: Sequence[str]) -> None:
        if runs := tuple(_require_list("run_ids", run_ids)):
            for id in await thread_ids(link):
                await pruning.delete_runs(self._thread(link, id), runs)

    async def _copy_from(self, link: Link, source: copying.Saver, ids: Sequence[str] | None) -> int:
        count = 0
        for wanted in (None,) if ids is None else _require_list("thread_ids", ids):
            for id, places in (await copying.places_in(link, source, wanted)).items():
                count += await copying.copy(source, id, places, self._thread(link, id))
        return count

    def _link(self) -> Link:
        return Link(self._clients.sync())

    async def _alink(self) -> Link:
        return Link(await self._clients.aio())

    def _thread(self, link: Link, id: object) -> Thread:
        if id is None or id == "":
            raise InvalidInput('thread_id is missing: pass {"configurable": {"thread_id": "…"}}')
        return Thread(link, self._cache, self.serde, self._messages_key, self._fields, id)

    def _locate(self, link: Link, config: RunnableConfig) -> tuple[Thread, str, str | None]:
        thread = self._thread(link, config.get("configurable", {}).get("thread_id"))
        return thread, namespace_of(config), get_checkpoint_id(config)


def _require_list(name: str, ids: Iterable[str]) -> Iterable[str]:
    if isinstance(ids, str):  # a str would be iterated letter by letter
        raise InvalidInput(f"{name} takes a list")
    return ids
