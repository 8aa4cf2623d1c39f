"""What a run yields besides its items: the fragments of its replies, and its usage."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from agents import ModelResponse, RunContextWrapper, RunHooks, RunResultStreaming, Usage

from threadd import v1
from threadd.common.jsontext import well_formed
from threadd.integrations._drafts import Drafts

# How long the items of a reply wait for a slow reader to publish its draft.
_CATCH_UP_SECONDS = 1
_TEXT = ("response.output_text.delta", "response.refusal.delta")
_REASONING = ("response.reasoning_text.delta", "response.reasoning_summary_text.delta")
_ARGUMENTS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")


class UsageHooks(RunHooks[Any]):
    def __init__(
        self, record: Callable[[RunContextWrapper[Any], v1.Usage], Awaitable[None]]
    ) -> None:
        self._record = record

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Any, response: ModelResponse
    ) -> None:
        await self._record(context, usage_of(response.usage))


class Stream:
    """Publishes the raw events of one streamed run."""

    def __init__(self, result: RunResultStreaming, drafts: Drafts) -> None:
        self._result = result
        self.drafts = drafts
        self._is_late = False
        # The id of each tool call, by the place in the response that its fragments name.
        self._call_ids: dict[int, str] = {}

    async def publish(self, event: Any) -> None:
        if event.type == "response.completed":
            self._is_late = False
            self.drafts.end_reply()
        elif (delta := self._delta(event)) and not self._is_late:
            await self.drafts.publish(self._result.current_agent.name, [delta])

    async def catch_up(self) -> None:
        """Wait until the events so far are published, so that no draft comes after its turn."""
        if not self._is_late:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CATCH_UP_SECONDS):
                    return await self._result._event_queue.join()
            self._is_late = True

    def _delta(self, event: Any) -> v1.Delta | None:
        if event.type in _TEXT:
            return v1.Delta(text=well_formed(event.delta))
        if event.type in _REASONING:
            return v1.Delta(reasoning=well_formed(event.delta))
        if event.type in _ARGUMENTS:
            id = self._call_ids.get(event.output_index, "")
            return v1.Delta(tool_call=v1.ToolCall(id=id, arguments=well_formed(event.delta)))
        if event.type == "response.output_item.added" and (
            id := getattr(event.item, "call_id", "")
        ):
            self._call_ids[event.output_index] = id
            return v1.Delta(tool_call=v1.ToolCall(id=id, name=getattr(event.item, "name", "")))
        return None


def usage_of(usage: Usage, since: v1.Usage | None = None) -> v1.Usage:
    """The SDK counts cached tokens among the input, and threadd does not."""
    details, since = usage.input_tokens_details, since or v1.Usage()
    read, written = details.cached_tokens or 0, getattr(details, "cache_write_tokens", 0) or 0
    return v1.Usage(
        input_tokens=max(0, usage.input_tokens - read - written - since.input_tokens),
        output_tokens=usage.output_tokens - since.output_tokens,
        cache_read_tokens=read - since.cache_read_tokens,
        cache_write_tokens=written - since.cache_write_tokens,
    )
