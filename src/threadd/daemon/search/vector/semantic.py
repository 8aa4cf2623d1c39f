"""The daemon's side of Recall by meaning. It runs three workers, and no write waits for any.

One holds the vectors and follows the change log, and one embeds the backlog. The third embeds
questions, so that none waits behind a batch.
"""

import asyncio
import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from threadd import v1
from threadd.common.errors import Error
from threadd.daemon.core.store import Store
from threadd.daemon.search.follower import Follower
from threadd.daemon.search.recall.scoring import Near
from threadd.daemon.search.text.matching import Scope
from threadd.daemon.search.vector import model
from threadd.daemon.search.vector.model import Embedder, Model, Vector
from threadd.daemon.workers.process import Worker, WorkerFailed

if TYPE_CHECKING:
    from threadd.daemon.search.vector.index import Vectors

log = logging.getLogger(__name__)

_BATCH = 64
_GATHER_SECONDS = 0.2
_PATIENCE_SECONDS = 5.0  # A Recall or a Stats waits this long for a worker, and then does without.
_FIRST_RETRY_SECONDS = 1.0
_LAST_RETRY_SECONDS = 30.0
_FAILURES = (WorkerFailed, Error, OSError)
# Texts on no common subject. Their vectors identify the model, and show what unrelated looks like.
_PROBES = [
    "Thank you, that is all for now.",
    "Granite is a coarse igneous rock.",
    "The committee will meet again next quarter.",
    "Seven times eight is fifty-six.",
    "Turn left at the second junction.",
    "The function returns a list of integers.",
    "Saturn's rings are mostly ice.",
    "Could you say that once more?",
]
_BY_WORDS = "ranked by words alone, because {}"


class Among(NamedTuple):
    """Where to look in a namespace. With neither field, that is everywhere."""

    scopes: Sequence[Scope] | None = None
    families: Collection[int] | None = None


class _Loaded(NamedTuple):
    """The model, once it is known to work."""

    for_backlog: Worker[Embedder]
    for_questions: Worker[Embedder]
    probes: list[Vector]


class Semantic:
    def __init__(self, store: Store, directory: Path | None, named: Model) -> None:
        self._store, self._model = store, named
        self.follower = Follower(store, "vector", partial(_open, directory, store.engine.id.hex()))
        self._embedders: list[Worker[Embedder]] = []
        self._loaded: _Loaded | None = None
        # The vector worker that has been told of the loaded model.
        self._adopter: Worker[Vectors] | None = None
        self._adopting = asyncio.Lock()
        self._problem = ""
        # Whether the backlog has been worked off since the model was loaded.
        self.is_warm = False
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self._woken = asyncio.Event()

    async def run(self) -> NoReturn:
        """Embed the backlog until cancelled. After a failure, the model is loaded anew."""
        with self._store.subscribe() as self._woken:
            while True:
                try:
                    await self._embed_backlog(await self._load())
                except Exception as error:
                    self._fail(error)
                await self._unload()
                await asyncio.sleep(self._retry_seconds)
                self._retry_seconds = min(2 * self._retry_seconds, _LAST_RETRY_SECONDS)

    async def nearest(
        self, question: str, namespace: str, role: str, among: Among
    ) -> tuple[list[Near], str]:
        """The documents nearest to the question, or else none and a notice that says why."""
        if (loaded := self._loaded) is None:
            cause = "is failing; see `threadd status`" if self._problem else "is still loading"
            return [], _BY_WORDS.format(f"the embedding model {cause}")
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                [vector] = await loaded.for_questions.call(model.embed_accepted, [question])
            if vector is None:
                return [], _BY_WORDS.format("the embedding model refused the question")
            _check_size(vector, loaded)
        except _FAILURES as error:
            if self._loaded is loaded:
                self._fail(error)
            return [], _BY_WORDS.format("the embedding model is failing; see `threadd status`")
        if not self.follower.is_building:
            with suppress(*_FAILURES):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    vectors = await self._vectors(loaded)
                    ask = methodcaller("nearest", vector, namespace, role, among)
                    return await vectors.call(ask), ""
        return [], _BY_WORDS.format("the vectors are not ready; see `threadd status`")

    async def status(self) -> v1.SemanticStatus:
        """A backlog of 0 means that every acknowledged write has its vectors."""
        status = v1.SemanticStatus(model=self._model.name, backlog=1, problem=self._problem)
        if not self.follower.is_building:
            with suppress(*_FAILURES):
                async with asyncio.timeout(_PATIENCE_SECONDS / 2):
                    loaded = self._loaded
                    vectors = await (self._vectors(loaded) if loaded else self.follower.fresh())
                    backlog = await vectors.call(methodcaller("backlog"))
                    # Until the model is loaded, the vectors may turn out to be another's.
                    status.backlog = backlog if loaded else max(backlog, 1)
        return status

    async def rebuild(self, compaction: bytes) -> None:
        await self.follower.rebuild(compaction)
        self._woken.set()  # In memory, the vectors have to be made again.

    async def close(self) -> None:
        await self._unload()
        await self.follower.close()

    async def _load(self) -> _Loaded:
        for background in (True, False):  # One at a time, so that only the first downloads.
            worker = Worker("embedding", partial(model.load, self._model, background=background))
            self._embedders.append(worker)
            probes = await worker.call(model.embed, _PROBES)
        for_backlog, for_questions = self._embedders
        self._loaded, self._adopter = _Loaded(for_backlog, for_questions, probes), None
        return self._loaded

    async def _unload(self) -> None:
        self._loaded, self.is_warm = None, False
        while self._embedders:
            await self._embedders.pop().stop()

    async def _embed_backlog(self, loaded: _Loaded) -> None:
        """Return once a question has found the model failing."""
        while self._loaded is loaded:
            self._woken.clear()
            vectors = await self._vectors(loaded)
            if queued := await vectors.call(methodcaller("queued", _BATCH)):
                texts = [text for _, text in queued]
                made = await loaded.for_backlog.call(model.embed_accepted, texts)
                for vector in made:
                    if vector is None:
                        log.warning("the embedding model refused a text; only its words are found")
                    else:
                        _check_size(vector, loaded)
                if vectors is await self._vectors(loaded):  # A rebuild gives the texts new ids.
                    await vectors.call(methodcaller("fill", queued, made))
            if self._loaded is loaded:
                self._problem, self._retry_seconds = "", _FIRST_RETRY_SECONDS
            if not queued:
                self.is_warm = True
                await self._woken.wait()
                await asyncio.sleep(_GATHER_SECONDS)

    async def _vectors(self, loaded: _Loaded) -> "Worker[Vectors]":
        """The vector worker, up to date with the log, and with no vector of another model."""
        async with self._adopting:
            while (worker := await self.follower.fresh()) is not self._adopter:
                if await worker.call(methodcaller("adopt", self._model.name, loaded.probes)):
                    self._adopter = worker
                else:
                    log.info("the embedding model has changed, so all is embedded again")
                    await self.follower.rebuild()
            return worker

    def _fail(self, error: Exception) -> None:
        problem = " ".join(str(error).split()) or "the model did not answer in time"
        if problem != self._problem:
            unexpected = not isinstance(error, _FAILURES)
            log.error("Recall by meaning failed: %s", problem, exc_info=unexpected)
        self._loaded, self._problem = None, problem
        self._woken.set()


def _check_size(vector: Vector, loaded: _Loaded) -> None:
    if len(vector) != len(loaded.probes[0]):
        raise Error("the model's vectors have changed in size")


def _open(directory: Path | None, store_id: str, discard: bool) -> "Vectors":
    from threadd.daemon.search.vector.index import Vectors

    return Vectors(directory, store_id, discard)
