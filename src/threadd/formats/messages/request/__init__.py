"""Builds a provider's request from turns: filters their content, pairs tool calls, then writes."""

from collections.abc import Iterable

from threadd import v1
from threadd.formats.messages import parser
from threadd.formats.messages.fields import Json
from threadd.formats.messages.request import (
    anthropic,
    dialogue,
    directives,
    gemini,
    links,
    openai_chat,
    openai_responses,
    tool_pairs,
)
from threadd.formats.messages.request.attachments import LoadArtifact
from threadd.formats.messages.request.content import ContentFilter
from threadd.formats.messages.request.model import Options, Repairs

_DIALECTS = {
    "openai-chat": openai_chat.DIALECT,
    "openai-responses": openai_responses.DIALECT,
    "anthropic": anthropic.DIALECT,
    "gemini": gemini.DIALECT,
}


def to_request(
    format: str,
    turns: Iterable[v1.Turn],
    load_artifact: LoadArtifact = lambda _: None,
    options: Options = Options(),  # noqa: B008
) -> tuple[Json, list[v1.Repair]]:
    """The request's fields, and what was changed to make them valid. Events are skipped.

    Fractions in the fields are `Decimal`, so write them with `jsontext.dumps`.
    """
    parser.check_format(format)
    dialect, repairs = _DIALECTS[format], Repairs(options.changed_at)
    content_filter = ContentFilter(format, dialect, load_artifact, repairs)
    messages = (
        message
        for place, turn in enumerate(turn for turn in turns if turn.role != "event")
        for message in content_filter.messages(turn, place)
    )
    steps = tool_pairs.pair(messages, repairs, options.late)
    # Most passes concern tools, and a request without any is spared them.
    if has_tools := not content_filter.kinds.isdisjoint(("tool_call", "tool_result", "data")):
        steps = list(tool_pairs.answer_all(steps, repairs))
        tool_pairs.name_calls(steps, dialect, repairs)
        tool_pairs.spell_out_later_results(steps, dialect, content_filter.result, repairs)
    if "data" in content_filter.kinds:
        steps = links.without_unanswered(links.without_orphans(steps, repairs), repairs)
    if options.end_with_user and dialogue.close(steps, dialect, repairs):
        steps = links.without_unanswered(steps, repairs)
    if not dialect.takes_directives:
        steps = list(directives.without_expired(steps, repairs, in_place=False))
    if has_tools:
        links.drop_stray_mentions(steps, repairs)
    return dialect.write(steps, options, repairs), repairs.in_order()


def carries(format: str, media: v1.Media, role: str) -> bool:
    """Whether the format takes such an image or file from this role."""
    return role != "system" and _DIALECTS[format].takes_media(media, role)


def ends_with_assistant(request: Json) -> bool:
    """Whether the last message of a request is the model's own."""
    messages = request.get("messages") or request.get("input") or request.get("contents")
    if not messages:
        return False
    if role := messages[-1].get("role"):
        return role in ("assistant", "model")
    return not messages[-1]["type"].endswith(("_output", "_response"))
