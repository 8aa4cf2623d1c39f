"""What each vendor refuses of its own replies, as its SDK makes them."""

import json
from operator import itemgetter

import pytest
from agents.models.chatcmpl_converter import Converter
from anthropic.types import beta
from openai.types import responses
from pydantic import TypeAdapter
from support import replies, vendors
from support.replies import anthropic_message, server_call, server_result, text, tool_result
from support.requests import context, kinds, outline, spans
from support.turns import turn
from support.vendors import FORMATS
from support.vendors.anthropic import sign

import threadd
from threadd import Turn


def said(words):
    return {"role": "user", "content": words}


def thinking_in(request):
    return request.proto.request.count("Ponder.")


def ask(chat, question, *, records=False, **options):
    """Append the question and Claude's answer, whose thinking is signed over the request."""
    chat.append(said(question))
    request = context(chat, "anthropic", **options)
    reply = anthropic_message(replies.thinking(sign(request, [])), text("So."))
    chat.append(Turn.new(reply, metadata={"threadd.window": request.window} if records else None))
    return request


@pytest.fixture
def pondered(db):
    chat = db.create()
    ask(chat, "q1")
    ask(chat, "q2")
    chat.append(said("q3"))
    assert thinking_in(context(chat, "anthropic")) == 2
    return chat


def test_thinking_is_dropped_when_a_budget_cuts_its_prefix(pondered):
    request = context(pondered, "anthropic", max_turns=3)
    assert (thinking_in(request), kinds(request)) == (0, [(4, "stale_reasoning")])
    assert [line[1] for line in outline("anthropic", request)] == ["q2", "So.", "q3"]


@pytest.mark.parametrize(
    "change", [Turn.new(role="user", text="So far.", replaces=(1, 2)), turn("system", "Rhyme.")]
)
def test_thinking_is_dropped_from_before_a_summary_or_system_turn_and_not_after(pondered, change):
    pondered.append(change)
    request = ask(pondered, "q4")
    assert thinking_in(request) == 0
    assert (4, "stale_reasoning") in kinds(request)
    assert thinking_in(ask(pondered, "q5")) == 1


def test_thinking_gives_way_before_any_turn_does(pondered):
    whole = context(pondered, "anthropic").estimated_tokens
    request = context(pondered, "anthropic", max_tokens=whole - 1)
    assert (thinking_in(request), request.omitted, request.over_budget) == (0, [], False)


def test_a_reply_that_names_its_window_keeps_its_thinking_until_the_window_moves(db):
    chat = db.create()
    requests = [ask(chat, f"q{n}", records=True, max_turns=20, stable=True) for n in range(19)]
    assert [thinking_in(request) for request in requests[9:]] == [9, 0, 1, 2, 3, 0, 1, 2, 3, 0]
    assert thinking_in(context(chat, "anthropic")) == 0


@pytest.mark.parametrize(
    "meanwhile", [said("Also…"), Turn.new(role="user", text="So far.", replaces=(1, 2))]
)
def test_thinking_is_dropped_if_the_thread_moved_on_while_it_was_written(pondered, meanwhile):
    request = context(pondered, "anthropic")
    pondered.append(meanwhile)
    reply = anthropic_message(replies.thinking(sign(request, [])), text("So."))
    pondered.append(Turn.new(reply, metadata={"threadd.window": request.window}))
    after = ask(pondered, "q4", records=True)
    assert (thinking_in(after), (7, "stale_reasoning") in kinds(after)) == (0, True)
    assert thinking_in(ask(pondered, "q5")) == 1


def test_a_window_is_the_same_with_and_without_cache_marks(pondered):
    names = {context(pondered, "anthropic", cache=cache).window for cache in (False, True, "1h")}
    assert len(names) == 1


def test_a_handle_records_its_stable_window_in_the_next_reply_with_thinking(db):
    chat = db.create()
    chat.append(*(said(f"q{n}") for n in range(60)))
    for n in range(3):
        request = context(chat, "anthropic", max_turns=50, stable=True)
        assert request.omitted
        assert thinking_in(request) == n
        reply = anthropic_message(replies.thinking(sign(request, [])), replies.tool_use(f"c{n}"))
        chat.append(reply, tool_result(f"c{n}", "ok"), format="anthropic")
    chat.append(reply)
    recorded = [each.metadata for each in chat.turns(last=3)]
    assert recorded == [{"threadd.window": request.window}, {}, {}]


@pytest.mark.slow
@pytest.mark.parametrize("thought", [100, 1000])
def test_a_stable_window_stays_full_and_keeps_its_newest_thinking(db, thought):
    chat, requests = db.create(), []
    for _ in range(160):
        chat.append(said("q" * 100))
        requests.append(request := context(chat, "anthropic", max_tokens=8000, stable=True))
        thinking = replies.thinking(sign(request, []))
        thinking.thinking += "t" * thought
        chat.append(anthropic_message(thinking, text("a" * 100)))
    over = [request for request in requests if request.omitted or kinds(request)]
    assert requests[-1].omitted
    assert all(4800 < request.estimated_tokens <= 8000 for request in over)
    assert sum(thinking_in(request) > 0 for request in over) > 0.85 * len(over)


def test_a_citation_goes_with_its_document(db):
    chat = db.create()
    for index, title in enumerate(["Ebb", "Flood"]):
        reply = anthropic_message(replies.cited("So.", index, title))
        chat.append(said([replies.document(title)]), reply, format="anthropic")
    chat.append(said("And?"))
    assert kinds(context(chat, "anthropic")) == []
    cut = context(chat, "anthropic", max_turns=3)
    assert (kinds(cut), "document_index" in cut.proto.request) == ([(4, "stale_citation")], False)


@pytest.mark.parametrize("format", FORMATS)
def test_a_system_turn_that_expires_is_in_force_until_the_user_speaks(db, format):
    chat = db.create()
    chat.append(said("q1"), replies.reminder("Rhyme."), format="anthropic")
    assert ("system", "Rhyme.") in outline(format, context(chat, format))
    chat.append(anthropic_message(text("a1")), said("q2"))
    request = context(chat, format)
    if format == "anthropic":
        assert (request["messages"][1], kinds(request)) == (replies.reminder("Rhyme."), [])
    else:
        assert ("Rhyme." in request.proto.request, kinds(request)) == (
            False,
            [(2, "expired_system")],
        )


@pytest.mark.parametrize(
    "directive", [replies.tool_removal(), {"role": "system", "output_config": {"effort": "low"}}]
)
def test_a_change_of_tools_or_effort_follows_the_user_and_keeps_the_thinking(pondered, directive):
    pondered.append(directive, said("q4"), format="anthropic")
    request = context(pondered, "anthropic", cache=True)
    assert (request["messages"][-1], thinking_in(request), kinds(request)) == (directive, 2, [])


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        ("anthropic", anthropic_message(replies.thinking("c2ln"))),
        ("openai-responses", replies.reasoning_item("rs_1")),
        ("openai-responses", replies.approval_request("mcpr_1")),
    ],
)
def test_no_closing_turn_follows_a_reply_that_is_left_out(db, format, reply):
    chat = db.create()
    chat.append(said("go"), reply)
    assert outline(format, context(chat, format, end_with_user=True)) == [("user", "go")]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("first", [[], [tool_result("a", "begun", status="running")]])
def test_a_result_long_after_its_call_does_not_break_the_budget(db, format, first):
    chat = db.create()
    between = [{"role": "assistant", "content": "a" * 300}, said("u" * 300)] * 100
    call = anthropic_message(replies.tool_use("a"))
    chat.append(said("go"), call, *first, *between, tool_result("a", "done"), format="anthropic")
    for stable in (False, True):
        request = context(chat, format, max_tokens=2000, stable=stable)
        assert 1200 < request.estimated_tokens <= 2000
        assert outline(format, request)[-1] == ("user", "[Later result of an earlier call]\ndone")


def test_the_newest_four_cache_marks_stay(db):
    chat = db.create()
    for n in range(5):
        block = {"type": "text", "text": str(n), "cache_control": {"type": "ephemeral"}}
        chat.append(said([block]), format="anthropic")
    request = context(chat, "anthropic")
    marked = ["cache_control" in sent["content"][0] for sent in request["messages"]]
    assert (marked, kinds(request)) == ([False, True, True, True, True], [(1, "cache_mark")])


@pytest.mark.parametrize("is_async", [None, True])
def test_a_dumped_call_is_sent_as_the_sdk_sends_it(db, is_async):
    made = replies.call_item("fc_1", "c1", **{"async": is_async} if is_async else {})
    chat = db.create()
    chat.append(made.model_dump(), format="openai-responses")
    wanted = made.model_dump(by_alias=True, exclude_unset=True, exclude=made.__api_exclude__)
    assert context(chat, "openai-responses")["input"][0] == wanted


@pytest.mark.parametrize(
    "fields",
    [
        {"type": "code_interpreter_call", "container_id": "c", "status": "completed"},
        {"type": "image_generation_call", "status": "completed"},
        {"type": "file_search_call", "queries": [], "status": "completed", "results": [{}]},
        {"type": "compaction", "encrypted_content": "c2VhbGVk", "created_by": "me"},
        {
            "type": "mcp_list_tools",
            "server_label": "sea",
            "tools": [{"name": "tide", "input_schema": {"default": None}}],
        },
    ],
    ids=itemgetter("type"),
)
def test_a_dump_of_any_item_has_only_the_nulls_that_a_request_takes(db, fields):
    item = TypeAdapter(responses.ResponseOutputItem).validate_python({"id": "i"} | fields)
    chat = db.create()
    chat.append(item.model_dump(), format="openai-responses")
    request = context(chat, "openai-responses")
    vendors.check("openai-responses", request, strict=True)
    assert request["input"][0].get("tools") == fields.get("tools")


def test_a_dumped_and_parsed_chat_message_is_sent_without_what_was_parsed(db):
    chat = db.create()
    chat.append(replies.chat_message("Hm.", "c1").model_dump() | {"annotations": []})
    request = context(chat)
    vendors.check("openai-chat", request, strict=True)
    assert "parsed" not in request.proto.request


def test_the_agents_sdks_items_from_a_chat_model_are_sent_as_it_sends_them(db):
    message = replies.chat_message("Looking.", "c1")
    message.reasoning_content = "Ponder."
    made = Converter.message_to_output_items(message, provider_data={"model": "other"})
    items = [item.model_dump(exclude_unset=True) for item in made]
    assert all(item["id"] == "__fake_id__" and item["provider_data"] for item in items)
    chat = db.create()
    chat.append(said("go"), *items, format="openai-responses")
    request = context(chat, "openai-responses")
    vendors.check("openai-responses", request, strict=True)
    assert [item["type"] for item in request["input"][1:3]] == ["message", "function_call"]
    assert kinds(request) == [(2, "foreign_reasoning"), (4, "unanswered_call")]


@pytest.mark.parametrize(
    ("format", "make"),
    [
        ("openai-chat", lambda id: replies.chat_message(None, id)),
        ("openai-responses", lambda id: replies.call_item("fc_1", id)),
        ("anthropic", lambda id: anthropic_message(replies.tool_use(id))),
        ("gemini", lambda id: replies.gemini_content(None, id)),
    ],
)
def test_a_long_id_is_replaced_in_its_own_format(db, format, make):
    chat = db.create()
    chat.append(
        said("go"), make("c" * 322), {"role": "tool", "tool_call_id": "c" * 322, "content": "ok"}
    )
    request = context(chat, format)
    assert (kinds(request), "c" * 41 in request.proto.request) == ([(2, "call_id")], False)


def test_a_server_call_waits_for_its_result_until_the_user_speaks(db):
    chat = db.create()
    chat.append(said("go"), anthropic_message(text("Looking."), server_call("s")))
    assert kinds(context(chat, "anthropic", end_with_user=True)) == []
    chat.append(said("Well?"))
    request = context(chat, "anthropic")
    assert request["messages"][1]["content"] == [{"type": "text", "text": "Looking."}]
    assert kinds(request) == [(2, "unpaired_part")]


BONDED = {
    "server call": (
        "anthropic",
        anthropic_message(server_call("half"), replies.tool_use("a")),
        tool_result("a", "found"),
        anthropic_message(server_result("half"), text("So.")),
    ),
    "approval": (
        "openai-responses",
        replies.approval_request("half"),
        replies.approval("half"),
        replies.mcp_call("mcp_1", "half"),
    ),
    "reasoning": (
        "openai-responses",
        replies.reasoning_item("rs_half"),
        replies.search_item("ws_rs_half_0"),
        replies.message_item("msg_rs_half_1", "So."),
    ),
}


@pytest.mark.parametrize("name", BONDED)
def test_no_budget_or_summary_parts_a_pair(db, name):
    format, *bonded = BONDED[name]
    chat = db.create()
    chat.append(said("go"), *bonded, said("And?"), format=format)
    requests = [context(chat, format, max_turns=most) for most in range(1, 6)]
    for first in range(1, 6):
        for last in range(first, 6):
            fork = chat.fork()
            fork.append(Turn.new(role="user", text="So far.", replaces=(first, last)))
            requests.append(context(fork, format))
    halves = {request.proto.request.count("half") for request in requests}
    assert halves == {0, context(chat, format).proto.request.count("half")}
    # Only the summary that replaces an answer alone, which is taken at its word, needs repairs.
    repaired = [sent for sent in requests if {kind for _, kind in kinds(sent)} - {"opening_turn"}]
    assert [spans(sent.replaced) for sent in repaired] == [[(3, 3)]] * (name != "reasoning")


@pytest.mark.parametrize("format", FORMATS)
def test_a_running_result_and_the_final_one_are_both_sent(db, format):
    chat = db.create()
    chat.append(said("go"), anthropic_message(replies.tool_use("a")))
    later = anthropic_message(text("Waiting.")), tool_result("a", "done", status="completed")
    chat.append(tool_result("a", "begun", status="running"), *later, format="anthropic")
    chat.append(tool_result("a", "too late"), format="anthropic")
    request = context(chat, format)
    is_own = format == "anthropic"
    final = ("result", "done") if is_own else ("user", "[Later result of the call to tide]\ndone")
    assert outline(format, request)[2:] == [("result", "begun"), ("assistant", "Waiting."), final]
    assert set(kinds(request)) - {(5, "later_result")} == {(6, "orphan_result")}
    assert spans(context(chat, format, max_turns=3).omitted) == [(1, 3)]


@pytest.mark.parametrize("format", FORMATS)
def test_ending_with_the_assistant_is_reported_and_closed_on_request(db, format):
    chat = db.create()
    chat.append(said("go"), anthropic_message(text("Gone.")))
    assert context(chat, format).ends_with_assistant
    closed = context(chat, format, end_with_user=True)
    assert outline(format, closed)[-2:] == [("assistant", "Gone."), ("user", "[Continue.]")]
    assert (closed.ends_with_assistant, kinds(closed)) == (False, [(2, "closing_turn")])
    chat.append(said("Good."))
    assert kinds(context(chat, format, end_with_user=True)) == []


def test_the_tokens_of_a_compaction_are_counted(db):
    uncached = {"cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
    iterations = [
        {"type": "compaction", "input_tokens": 180_000, "output_tokens": 3_500} | uncached,
        {"type": "message", "input_tokens": 23_000, "output_tokens": 1_000, "model": "m"}
        | uncached,
    ]
    usage = beta.BetaUsage(input_tokens=23_000, output_tokens=1_000, iterations=iterations)
    blocks = [beta.BetaTextBlock(type="text", text="So.")]
    chat = db.create()
    chat.append(
        beta.BetaMessage(
            id="m", type="message", role="assistant", model="m", content=blocks, usage=usage
        )
    )
    spent = chat.info().usage
    assert (spent.input_tokens, spent.output_tokens) == (203_000, 4_500)
    assert spent.context_window == 24_000


def test_a_computer_calls_actions_reach_another_format(db):
    actions = [{"type": "click", "button": "left", "x": 1, "y": 2}, {"type": "wait"}]
    made = responses.ResponseComputerToolCall(
        id="cu_1",
        type="computer_call",
        call_id="c1",
        actions=actions,
        pending_safety_checks=[],
        status="completed",
    )
    chat = db.create()
    chat.append(said("go"), made)
    _, name, arguments = outline("anthropic", context(chat, "anthropic"))[1]
    assert (name, json.loads(arguments)) == ("computer", {"actions": actions})


def test_an_unknown_lifetime_is_refused(db):
    with pytest.raises(threadd.InvalidInput, match="cache is '1d'; give 5m or 1h"):
        db.create().context("anthropic", cache="1d")
