"""Any thread, under any budget and summaries, gives a request that its vendor takes."""

import inspect
import textwrap
from contextlib import suppress

import pytest
from support.simulation import Lost, Simulation
from support.vendors import Refused

from threadd.daemon.core.context import backlog, entries, media_limits, window
from threadd.formats.messages.request import (
    anthropic,
    attachments,
    cache_marks,
    citations,
    content,
    dialogue,
    directives,
    exchanges,
    gemini,
    links,
    openai_responses,
    thinking,
    tool_pairs,
)
from threadd.formats.messages.request.model import Fix

SEEDS = range(100)

# For each kind of repair, the change to a function's source that switches it off.
SWITCHES = {
    Fix.UNANSWERED_CALL: (tool_pairs.answer_all, "if not call.partner:", "if False:"),
    Fix.ORPHAN_RESULT: (
        tool_pairs.pair,
        "repairs.add(piece.seq, Fix.ORPHAN_RESULT, _ORPHAN)",
        "pass",
    ),
    Fix.MOVED_RESULT: (
        tool_pairs.pair,
        "if call.partner:",
        "if call.partner or step != steps[-1]:",
    ),
    Fix.CALL_ID: (tool_pairs.name_calls, "if not keep:", "if False:"),
    Fix.TOOL_NAME: (tool_pairs.name_calls, "if piece.own is None or not name:", "if False:"),
    Fix.INVALID_ARGUMENTS: (content.arguments_object, '{"arguments": text}', "text"),
    Fix.UNSIGNED_CALL: (gemini._contents, "if signs_calls", "if False"),
    Fix.FOREIGN_REASONING: (content.ContentFilter._keeps, 'if kind == "reasoning"', "if False"),
    Fix.DANGLING_REASONING: (thinking.without_dangling, "while step.messages", "while False"),
    Fix.EMPTY_TEXT: (content.ContentFilter._keeps, 'if kind == "text"', "if False"),
    Fix.EMPTY_TURN: (content.ContentFilter.messages, "not (whole.pieces or whole.native)", "False"),
    Fix.BROKEN_TEXT: (content.parse_json, "if _SURROGATE_ESCAPE.search(text)", "if False"),
    Fix.TRAILING_SPACE: (anthropic._trim_prefill, ".rstrip()", ""),
    Fix.MOVED_SYSTEM: (dialogue.arrange, 'role == "system":', 'role == "system" and not groups:'),
    Fix.OPENING_TURN: (dialogue.arrange, "[_said(first.seq, OPENING)]", "step.messages"),
    Fix.MISSING_ARTIFACT: (attachments.prepare, "return absent(media)", "return part"),
    Fix.UNSUPPORTED_MEDIA: (attachments.prepare, " and takes(media)", ""),
    Fix.MOVED_MEDIA: (attachments.carried_after, "if not result.media:", "if True:"),
    Fix.UNSUPPORTED_PART: (content.ContentFilter._keeps, 'if kind == "data":', "if False:"),
    Fix.RESHAPED: (anthropic._message, "return repairs", "return native or repairs"),
    Fix.STALE_REASONING: (thinking.without_stale, "piece.seq < first_valid", "False"),
    Fix.UNPAIRED_PART: (links._without, "unpaired.__contains__", "lambda _: False"),
    Fix.LATER_RESULT: (tool_pairs.spell_out_later_results, 'step.role == "tool"', "False"),
    Fix.CACHE_MARK: (cache_marks.limit, "marked[:-_MOST]", "()"),
    Fix.CLOSING_TURN: (dialogue.close, "if step and", "if False and"),
    Fix.MEDIA_TYPE: (gemini._type_addresses, "return guess", 'return ""'),
    Fix.CONVERTED_IMAGE: (media_limits.plan, "changes[place] = bounds", "pass"),
    Fix.DROPPED_MEDIA: (media_limits.plan, "changes[load.drop_oldest()] = None", "break"),
    Fix.STALE_CITATION: (citations.drop_stale, "len(kept) < len(cited)", "False"),
    Fix.EXPIRED_SYSTEM: (directives.without_expired, "if first.expires", "if False"),
}
# The other rules on which a valid request depends.
RULES = {
    "thinking_of_another_window": (thinking.without_misplaced, "if windows", "if False"),
    "thinking_of_an_unknown_window": (window.Window._first_thinking, "not is_cut and", "True or"),
    "closing_after_bare_thinking": (dialogue.close, "dialect.takes_bare_reasoning", "True"),
    "image_in_a_document": (entries.may_hide_images, "return b", "return False and b"),
    "thinking_before_a_summary": (window.Window._rewritten_at, "self._backlog.newest_summary", "0"),
    "thinking_before_a_system_turn": (thinking._last_change, 'step.role == "system"', "False"),
    "thinking_before_a_late_result": (tool_pairs.pair, "if step is not reply:", "if False:"),
    "thinking_after_a_closing_turn": (thinking._last_change, "message.seq + 1", "0"),
    "order_of_cache_marks": (cache_marks.limit, "elif follows_short:", "elif False:"),
    "stray_mention": (links.drop_stray_mentions, "del piece.own[key]", "pass"),
    "reasoning_and_budget": (exchanges._bonds, "if is_reasoned:", "if False:"),
    "reasoning_and_summary": (backlog.Backlog._bond_across, "bond[0] < seq", "False and seq"),
    "dangling_reasoning_item": (openai_responses._is_next_item, "return ", "return True or "),
}


@pytest.mark.parametrize("seeds", [SEEDS[:2], pytest.param(SEEDS[2:], marks=pytest.mark.slow)])
async def test_every_request_is_valid_and_loses_nothing_unreported(store, builder, seeds):
    for seed in seeds:
        try:
            await Simulation(store, builder, seed).run()
        except Exception as error:
            error.add_note(f"The seed was {seed}.")
            raise


def test_every_repair_has_a_switch():
    assert set(SWITCHES) == set(Fix)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SWITCHES, *RULES])
async def test_it_fails_without_any_one_repair(store, builder, monkeypatch, name):
    function, old, new = (SWITCHES | RULES)[name]
    source = textwrap.dedent(inspect.getsource(function))
    assert old in source
    made = {}
    exec(source.replace(old, new, 1), function.__globals__, made)
    monkeypatch.setattr(function, "__code__", made[function.__name__].__code__)

    async def run_all():
        for seed in SEEDS:
            # A writer may crash on what the repair would have mended. Only a refusal counts.
            with suppress(IndexError, KeyError, TypeError, ValueError):
                await Simulation(store, builder, seed).run()

    with pytest.raises((Refused, Lost)):
        await run_all()
