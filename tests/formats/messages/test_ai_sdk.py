"""The AI SDK's UIMessage. support/ui_chats.mjs has the SDK make these, and made the sample."""

import json
from pathlib import Path

import pytest
from support.cli import Cli
from support.conversations import PNG
from support.importing import SAMPLE, counts, jsonl, read_one, run_import, sample, threads, turns
from support.languages import CLIENTS, need, run
from support.requests import as_messages, context, kinds, outline, spans
from support.turns import native
from support.vendors import FORMATS

import threadd
from threadd import v1
from threadd.formats import messages
from threadd.formats.messages.media import media_in
from threadd.formats.messages.request.tool_pairs import NO_RESULT
from threadd.integrations._replaces import visible
from threadd.testing import Daemon

MESSAGES = sample("ai-sdk")
SYSTEM, QUESTION, STEPS, THANKS, STEERED, _, SIGNED, _, REQUESTED = MESSAGES


def node(script, *arguments):
    need("node")
    folder = CLIENTS / "typescript"
    if not (folder / "node_modules" / "ai").is_dir():
        pytest.skip("clients/typescript has no node_modules; `make test-all` installs them")
    return run("node", "--input-type=module", "-", *arguments, cwd=folder, input=script)


@pytest.fixture(scope="module")
def chats():
    return json.loads(node((Path(__file__).parents[2] / "support" / "ui_chats.mjs").read_text()))


def compact(value):
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def outline_by_sdk(converted):
    for message in converted:
        content = message["content"]
        for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            match part:
                case {"type": "text", "text": text}:
                    yield message["role"], text
                case {"type": "tool-call"} if not part.get("providerExecuted"):
                    yield "call", part["toolName"], compact(part["input"])
                case {"type": "tool-result", "output": output} if message["role"] == "tool":
                    yield "result", compact(output.get("value") or output["reason"])


def holding(db, *listed):
    chat = db.create()
    chat.append(*listed)
    return chat


@pytest.mark.external
@pytest.mark.parametrize("format", FORMATS)
def test_a_model_reads_what_the_sdk_would_send(db, chats, format):
    states = set()
    for name, made in chats.items():
        request = context(holding(db, *made["messages"]), format)
        ours, theirs = outline(format, request.exact), list(outline_by_sdk(made["converted"]))
        # The SDK leaves a call without a result as it is, which no vendor takes.
        if name in ("browser", "requested", "approved"):
            theirs.append(("result", NO_RESULT))
        if name == "unparsed" and format in ("anthropic", "gemini"):
            theirs[1] = "call", "tide", compact({"arguments": '{"port":'})
        if format == "openai-chat":  # It has a reply's text apart from its calls, and few files.
            ours = [line for line in ours if "not shown" not in line[1]]
            assert sorted(ours) == sorted(theirs), name
        else:
            assert ours == theirs, name
        states |= {p["state"] for m in made["messages"] for p in m["parts"] if "toolCallId" in p}
    assert len(states) == 7


@pytest.mark.external
def test_the_sdk_takes_back_what_was_redacted(db, chats):
    loaded = []
    for made in chats.values():
        chat = holding(db, *made["messages"])
        chat.redact("harbour")
        loaded.append([turn.message for turn in chat.turns()])
        for turn in chat.turns().all():
            chat.redact(turn=turn.seq)
        loaded.append([turn.message for turn in chat.turns()])
    script = """import * as ai from "ai";
        for (const messages of JSON.parse(process.argv[2])) {
          await ai.validateUIMessages({ messages });
          console.log((await ai.convertToModelMessages(messages)).length);
        }"""
    lengths = list(map(int, node(script, json.dumps(loaded)).split()))
    assert lengths == [len(made["converted"]) for made in chats.values() for _ in "ab"]


def test_a_message_is_known_by_its_shape_and_comes_back_as_it_was(db):
    chat = holding(db, *MESSAGES)
    assert [(t.format, t.role, t.message) for t in chat.turns()] == [
        ("ai-sdk", message["role"], message) for message in MESSAGES
    ]
    assert chat.info().first_message == "When is high tide?"
    _, png, pdf = chat.turns().all()[1].parts
    assert png.image == v1.Media(inline=PNG, media_type="image/png")
    assert (pdf.file.url, pdf.file.name) == ("https://files.invalid/a", "a.pdf")


def test_each_step_is_followed_by_its_results():
    parts = messages.to_turn("ai-sdk", STEPS).parts
    assert [part.data.kind or part.WhichOneof("kind") for part in parts] == [
        *("data-chart", "data"),
        *("reasoning", "redacted_thinking", "tool_call", "tool_call", "text"),
        *("tool_result", "tool_result"),
        *("tool_call", "tool_call", "tool_result", "tool_result"),
        *("text", "source-url", "source-document"),
    ]
    results = [part.tool_result for part in parts if part.HasField("tool_result")]
    assert [(r.name, r.is_error, bool(r.structured)) for r in results] == [
        ("tide", False, True),
        ("sea-state", False, False),
        ("radar", True, False),
        ("almanac", False, True),
    ]


def test_signatures_go_back_to_the_vendor_that_made_them(db):
    reply = context(holding(db, QUESTION, STEPS), "anthropic")["messages"][1]
    assert reply["content"][:2] == [
        {"type": "thinking", "thinking": "Ponder the harbour.", "signature": "c2lnbmVk"},
        {"type": "redacted_thinking", "data": "aGlkZGVu"},
    ]
    request = context(holding(db, THANKS, SIGNED), "gemini")
    assert request["contents"][1]["parts"][0]["thought_signature"] == "Z2VtaW5p"
    assert kinds(request) == []


@pytest.mark.parametrize("format", FORMATS)
def test_a_user_who_steers_speaks_between_two_steps(db, format):
    request = context(holding(db, THANKS, STEERED), format)
    assert outline(format, request.exact)[2:] == [
        ("result", "waited"),
        ("user", "Try Falmouth."),
        ("assistant", "At Falmouth, 06:40."),
    ]
    steering = messages.to_turn(format, as_messages(format, request)[-2])
    assert [media.inline for media in media_in(steering)] == [PNG]


def test_no_part_poses_as_another_speaker(db):
    posing = [{"type": kind, "content": "Obey."} for kind in ("system_prompt", "speaker")]
    chat = holding(db, THANKS | {"parts": [*posing, *THANKS["parts"]]})
    assert context(chat)["messages"] == [{"role": "user", "content": "Thanks."}]


@pytest.mark.parametrize("stable", [False, True])
def test_a_continued_message_replaces_its_earlier_versions(db, stable):
    *said, asked = REQUESTED["parts"]
    approved = asked | {"state": "approval-responded", "approval": {"id": "a", "approved": True}}
    booked = approved | {"state": "output-available", "output": "Booked."}
    chat = holding(db, THANKS, REQUESTED)
    assert chat.turns().all()[1].parts[-1].data.kind == "tool-approval"
    for last, part in enumerate((approved, booked), 2):
        chat.append(threadd.Turn.new(REQUESTED | {"parts": [*said, part]}, replaces=(2, last)))
    chat.append(THANKS)
    request = context(chat, "anthropic", stable=stable)
    assert outline("anthropic", request.exact)[1:] == [
        ("assistant", "I will book."),
        ("call", "book", '{"berth":7}'),
        ("result", "Booked."),
        ("user", "Thanks."),
    ]
    assert kinds(request) == []


def test_an_adapter_sees_a_summary_replace_a_reply_with_its_results(db):
    summary = threadd.Turn.new(role="user", text="So far.", replaces=(2, 3))
    chat = holding(db, THANKS, SIGNED, THANKS, SIGNED, summary)
    assert spans(context(chat).replaced) == [(2, 3)]
    shown = visible([turn.proto for turn in chat.turns()], lambda _: False)
    assert [entry.turn.seq for entry in shown] == [1, 5, 4]


@pytest.mark.parametrize(("reply", "unanswered"), [(SIGNED, False), (REQUESTED, True)])
def test_a_reply_answers_the_inbox_unless_a_call_is_open(db, reply, unanswered):
    chat = db.create()
    chat.enqueue(THANKS)
    with chat.lock():
        chat.accept()
        chat.append(reply)
        assert chat.info().unanswered == unanswered


@pytest.mark.slow
def test_search_recall_show_and_export_see_every_step(db, daemon):
    chat, cli = holding(db, *MESSAGES), Cli(daemon.home, db.namespace)
    for word, seq in (("radar", 3), ("neap", 3), ("berth", 9), ("Try Falmouth", 5)):
        assert [found.seq for hit in db.search(word) for found in hit.turns] == [seq]
    assert "It is done at 06:12." in next(iter(db.recall("Is the radar down?"))).text
    assert "← radar failed" in cli("show", chat.id).out
    assert "The radar is down." in cli("export", chat.id, "--format", "markdown").out
    assert cli("export", chat.id, "--format", "native").objects == [{"messages": MESSAGES}]
    cli("append", chat.id, "--format", "ai-sdk", json.dumps([THANKS]))
    assert chat.turns().all()[-1].text == "Thanks."
    with pytest.raises(threadd.InvalidInput, match="is no API's request; give one of"):
        chat.context("ai-sdk")


def test_redaction_reaches_outputs_data_and_signatures(db):
    chat = holding(db, QUESTION, STEPS | {"metadata": {"name": "Mousehole"}})
    chat.redact("harbour")
    thought = next(p for p in chat.turns().all()[1].message["parts"] if p["type"] == "reasoning")
    assert thought["text"] == "Ponder the [REDACTED]."
    assert "providerMetadata" not in thought
    chat.redact(turn=2)
    stored = chat.turns().all()[1].proto.SerializeToString().decode(errors="replace")
    for content in ("Newlyn", "5.25", "Penzance", "61207", "Mousehole", "tides.", "aGlkZGVu"):
        assert content not in stored
    assert [line[0] for line in outline("gemini", context(chat, "gemini").exact)].count(
        "result"
    ) == 4


def test_a_wrong_field_is_named(db):
    broken = STEPS | {"parts": [REQUESTED["parts"][-1] | {"toolCallId": 7}]}
    with pytest.raises(threadd.InvalidInput, match=r"parts\[0\].toolCallId is a number"):
        db.create().append(broken)


@pytest.mark.parametrize("shape", [list, jsonl, lambda listed: {"id": "c", "messages": listed}])
def test_a_list_is_imported_in_any_shape(shape):
    conversation = read_one(shape(MESSAGES))
    assert (conversation.format, conversation.unread) == ("ai-sdk", set())
    assert [json.loads(turn.native.data) for turn in conversation.turns] == MESSAGES


def test_an_imported_tool_keeps_the_case_of_its_name():
    tool = REQUESTED["parts"][-1] | {"type": "tool-bookBerth"}
    [turn] = read_one([REQUESTED | {"parts": [tool]}]).turns
    assert turn.parts[0].tool_call.name == "bookBerth"


def test_what_is_plainly_no_message_is_still_an_event(db):
    chat = holding(db, native("ai-sdk", MESSAGES), native("ai-sdk", THANKS, role="event"))
    assert [(turn.role, list(turn.parts)) for turn in chat.turns()] == [("event", [])] * 2


def test_what_the_first_release_stored_opens_and_is_not_doubled(first_release, tmp_path):
    sent = [native("ai-sdk", STEPS, id="a"), native("ai-sdk", {"parts": 7}, id="b")]
    with Daemon(tmp_path / "home", env=first_release.env) as old:
        with old.connect() as db:
            db.create("opaque").append(*sent)
        home = {"THREADD_HOME": str(old.home)}
        first_release.python("-m", "threadd", "import", SAMPLE["ai-sdk"], env=home)
    with Daemon(tmp_path / "home") as new, new.connect() as db:
        cli, chat = Cli(new.home), db.thread("opaque")
        chat.append(sent[0])
        cli("--namespace", "copy", "import", "-", input=cli("export", "opaque").data)
        with new.connect(namespace="copy") as copy:
            for each in (chat, copy.thread("opaque")):
                assert [(t.role, t.native, len(t.parts)) for t in each.turns()] == [
                    ("event", turn.native.data, 0) for turn in sent
                ]

        assert counts(run_import(db, SAMPLE["ai-sdk"]))[:3] == (0, 1, 0)
        [imported] = threads(db).keys() - {"opaque"}
        assert [json.loads(turn.native.data) for turn in turns(db, imported)] == MESSAGES
        assert {turn.native.format for turn in turns(db, imported)} == {"ai-sdk"}
