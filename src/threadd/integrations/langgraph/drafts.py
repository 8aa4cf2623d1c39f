"""A LangChain callback that shows replies to a thread's watchers as they are written."""

import logging
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langgraph.constants import TAG_NOSTREAM

from threadd import Draft, Error, Thread, v1
from threadd.common import held_leases
from threadd.common.jsontext import well_formed
from threadd.integrations._shared import AnyClient, Clients
from threadd.integrations.langgraph._turns import MESSAGE_ID, usage_of

T = TypeVar("T")

log = logging.getLogger("threadd")


@dataclass
class _Run:
    """The outermost run that the callback sees, and what its model calls have left."""

    id: UUID
    thread: Thread | None = None
    drafts: list[Draft] = field(default_factory=list)
    # The usage of each reply, by its message's id.
    spent: list[tuple[str | None, v1.Usage]] = field(default_factory=list)


@dataclass
class _Reply:
    draft: Draft
    # The id of each tool call, by the index that its later fragments carry instead.
    call_ids: dict[int | None, str] = field(default_factory=dict)


class ThreaddDrafts(BaseCallbackHandler):
    """Publishes each streamed reply as a draft, in the thread that the config's `thread_id` names.

    When the run ends, it adds the usage of the model calls whose replies are not among the turns.
    One instance serves any number of runs, blocking or async.
    """

    def __init__(self, *, client: AnyClient | None = None) -> None:
        self._clients = Clients(client)
        # The outermost run of each run that is in progress.
        self._runs: dict[UUID, _Run] = {}
        self._replies: dict[UUID, _Reply] = {}

    def on_chain_start(
        self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **__: Any
    ) -> None:
        self._runs[run_id] = self._runs.get(parent_run_id or run_id) or _Run(run_id)

    def on_chain_end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        if (run := self._runs.pop(run_id, None)) and run.id == run_id:
            # A draft stays open until now, so that the append of its turn is what ends it.
            for draft in run.drafts:
                draft.close()
            if run.thread and run.spent:
                _add_usage(run.thread, run.spent)

    on_tool_start = on_retriever_start = on_chain_start
    on_chain_error = on_tool_end = on_tool_error = on_chain_end
    on_retriever_end = on_retriever_error = on_chain_end

    def on_chat_model_start(
        self,
        *_: Any,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **__: Any,
    ) -> None:
        self.on_chain_start(run_id=run_id, parent_run_id=parent_run_id)
        run, metadata, db = self._runs[run_id], metadata or {}, self._clients.sync()
        if run.thread is None:
            if (thread_id := metadata.get("thread_id")) in (None, ""):
                return
            # LangGraph saves in the background, so a first run may not have made the thread yet.
            run.thread = db.thread(str(thread_id), create=True)
        if TAG_NOSTREAM not in (tags or ()):
            token = held_leases.token(db, run.thread.id)
            draft = run.thread.draft(author=metadata.get("lc_agent_name"), lease_token=token)
            run.drafts.append(draft)
            self._replies[run_id] = _Reply(draft)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        if (reply := self._replies.get(run_id)) and isinstance(chunk, ChatGenerationChunk):
            try:
                if deltas := list(_deltas(chunk.message, reply.call_ids)):
                    reply.draft.publish(*deltas)
            except Error as error:
                del self._replies[run_id]
                log.warning("the reply is not shown as a draft: %s", error)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        self._replies.pop(run_id, None)
        if run := self._runs.get(run_id):
            # Each of several candidates repeats the usage of the whole call.
            for first in (candidates[0] for candidates in response.generations if candidates):
                message = first.message if isinstance(first, ChatGeneration) else None
                if isinstance(message, AIMessage) and message.usage_metadata:
                    run.spent.append((message.id, usage_of(message.usage_metadata)))
        self.on_chain_end(run_id=run_id)

    def on_llm_error(self, *_: Any, run_id: UUID, **__: Any) -> None:
        if reply := self._replies.pop(run_id, None):
            reply.draft.close()
        self.on_chain_end(run_id=run_id)

    # A model streams for a callback that has these two methods, even under `invoke`.
    def tap_output_iter(self, run_id: UUID, output: Iterator[T]) -> Iterator[T]:
        return output

    def tap_output_aiter(self, run_id: UUID, output: AsyncIterator[T]) -> AsyncIterator[T]:
        return output


def _deltas(message: Any, call_ids: dict[int | None, str]) -> Iterator[v1.Delta]:
    block: Mapping[str, Any]
    for block in message.content_blocks:
        if block["type"] == "text" and block["text"]:
            yield v1.Delta(text=well_formed(block["text"]))
        elif block["type"] == "reasoning" and block.get("reasoning"):
            yield v1.Delta(reasoning=well_formed(block["reasoning"]))
    for call in message.tool_call_chunks if isinstance(message, AIMessageChunk) else ():
        id = call_ids[call["index"]] = call["id"] or call_ids.get(call["index"], "")
        arguments = well_formed(call["args"] or "")
        yield v1.Delta(tool_call=v1.ToolCall(id=id, name=call["name"], arguments=arguments))


def _add_usage(thread: Thread, spent: list[tuple[str | None, v1.Usage]]) -> None:
    turns = (turn.proto for turn in thread.turns(view="native"))
    paid = {turn.metadata.get(MESSAGE_ID, "") for turn in turns if turn.HasField("usage")}
    for id, usage in spent:
        if id not in paid:
            thread.update(add_usage=usage)
