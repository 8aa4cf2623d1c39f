"""Agents of Pydantic AI with scripted models. A run of `harbour` made samples/pydantic-ai.json."""

from decimal import Decimal

from pydantic_ai import Agent, DeferredToolRequests, ModelRetry
from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    DocumentUrl,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from support.conversations import PNG

CHART = BinaryContent(PNG, media_type="image/png")
QUESTION = ["When is high tide?", CHART, CachePoint(), DocumentUrl("https://files.invalid/a.pdf")]


def scripted(*replies, **options):
    """An agent whose model gives these replies: each a text, a list of parts, or an exception."""
    waiting = list(replies)

    def answer(messages, info):
        if isinstance(reply := waiting.pop(0), Exception):
            raise reply
        usage = RequestUsage(
            input_tokens=100, cache_read_tokens=60, output_tokens=7, cost=Decimal("0.25")
        )
        return ModelResponse([TextPart(reply)] if isinstance(reply, str) else reply, usage=usage)

    agent = Agent(
        FunctionModel(answer, model_name="scripted"),
        output_type=[str, DeferredToolRequests],
        **options,
    )

    @agent.tool_plain
    def tide(port: str):
        if port != "Newlyn":
            raise ModelRetry("No such port.")
        return [{"name": "Newlyn", "high": "06:12", "metres": 5.25}, CHART]

    @agent.tool_plain(requires_approval=True)
    def book(berth: int):
        return f"Berth {berth} is booked."

    @agent.tool_plain
    def radar():
        raise ConnectionError("The radar is down.")

    return agent


def harbour(*more):
    """It thinks, is told to try again by a tool and by a validator, and then awaits an approval."""
    thoughts = [
        ThinkingPart("Ponder the harbour.", signature="c2lnbmVk", provider_name="anthropic"),
        ThinkingPart("", id="redacted_thinking", signature="aGlkZGVu", provider_name="anthropic"),
    ]
    agent = scripted(
        [*thoughts, ToolCallPart("tide", {"port": "Atlantis"}, "a")],
        [ToolCallPart("tide", '{"port":"Newlyn"}', "b")],
        "Soonish.",
        [TextPart("At 06:12. I will book."), ToolCallPart("book", {"berth": 7}, "c")],
        *more,
        system_prompt="Be brief.",
        instructions="Speak like a sailor.",
    )

    @agent.output_validator
    def check(output):
        if output == "Soonish.":
            raise ModelRetry("Give the time.")
        return output

    return agent
