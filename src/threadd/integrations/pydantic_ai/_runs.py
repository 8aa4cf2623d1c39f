"""The capabilities that follow one run: to its result, and through the fragments of its replies."""

from collections.abc import AsyncIterable, AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai.capabilities import AbstractCapability, WrapRunHandler
from pydantic_ai.messages import (
    AgentStreamEvent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
    ToolCallPart,
    ToolCallPartDelta,
)

from threadd import v1
from threadd.aio import InvalidInput
from threadd.common.jsontext import dumps_plain, well_formed
from threadd.integrations._drafts import Drafts


@dataclass
class Outcome(AbstractCapability[Any]):
    """Keeps the run's result, which alone says what a paused run waits for."""

    has_started: bool = field(default=False, init=False)
    result: AgentRunResult[Any] | None = field(default=None, init=False)

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        if self.has_started:
            raise InvalidInput("this conversation was resumed for one run; resume it for each")
        self.has_started = True
        self.result = await handler()
        return self.result


@dataclass
class Publisher(AbstractCapability[Any]):
    """Publishes each response as a draft."""

    drafts: Drafts

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterator[AgentStreamEvent]:
        # Each response has a stream of its own, in which an index names a part.
        self.drafts.end_reply()
        call_ids: dict[int, str] = {}
        author = (ctx.agent and ctx.agent.name) or ""
        async for event in super().wrap_run_event_stream(ctx, stream=stream):
            if delta := _delta(event, call_ids):
                await self.drafts.publish(author, [delta])
            yield event


def _delta(event: AgentStreamEvent, call_ids: dict[int, str]) -> v1.Delta | None:
    if not isinstance(event, PartStartEvent | PartDeltaEvent):
        return None
    match event.part if isinstance(event, PartStartEvent) else event.delta:
        case TextPart(content=text) | TextPartDelta(content_delta=text) if text:
            return v1.Delta(text=well_formed(text))
        case ThinkingPart(content=thought) | ThinkingPartDelta(content_delta=thought) if thought:
            return v1.Delta(reasoning=well_formed(thought))
        case ToolCallPart(tool_call_id=id, tool_name=name, args=args):
            call_ids[event.index] = id
            return v1.Delta(tool_call=v1.ToolCall(id=id, name=name, arguments=_text(args)))
        case ToolCallPartDelta(args_delta=args) if event.index in call_ids:
            return v1.Delta(tool_call=v1.ToolCall(id=call_ids[event.index], arguments=_text(args)))
    return None


def _text(args: str | Mapping[str, Any] | None) -> str:
    return well_formed(dumps_plain(args) if isinstance(args, Mapping) else args or "")
