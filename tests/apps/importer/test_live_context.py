"""Context is what the tool would send next, and all that was typed can be found."""

import json
import random
from zipfile import ZipFile

import pytest
from claude_agent_sdk import get_session_messages
from support.coding_logs import A, Rollout, Transcript, context, item, prompts, spent, words
from support.importing import chat, counts, jsonl, run_import, threads

from threadd import v1


def hits(db, query):
    return len(list(db.search(query, limit=0)))


def wander(seed):
    """A session with parallel calls, rewinds to any earlier reply, and compactions."""
    rng, session, stops = random.Random(seed), Transcript(A), []
    for n in range(14):
        match rng.choice("eecprr") if stops else "e":
            case "e":
                session.exchange(f"ask{n}")
            case "r":
                session.exchange(f"again{n}", rng.choice([*stops, None]))
            case "c":
                session.compact(f"summary{n}")
                session.reply(f"after{n}")
            case "p":
                session.user(f"work{n}")
                calls = {f"call{n}{x}": session.call(f"call{n}{x}", id=f"m{n}") for x in "ab"}
                for call_id, line in calls.items():
                    session.add("progress", line)
                    session.result(call_id, line)
                session.reply(f"done{n}")
        stops.append(session.tip if rng.random() < 0.5 else session.add("system"))
    return session


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 30))]
)
def test_claude_codes_context_is_what_its_sdk_reads(db, tmp_path, monkeypatch, seed):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    session = wander(seed)
    run_import(db, session.save(tmp_path / "projects/mill"))
    expected = [word for each in get_session_messages(A) for word in words(each.message)]
    got = context(db, A)
    # The results of parallel calls have no order among themselves.
    assert sorted(got) == sorted(expected)
    assert [word for word in got if "!" not in word] == [w for w in expected if "!" not in w]


def test_a_rewound_branch_is_still_found_and_counted(db, tmp_path):
    session = Transcript(A)
    start = session.exchange("sift")
    session.exchange("discard the bran")
    session.exchange("keep", start)
    run_import(db, session.save(tmp_path))
    assert context(db, A) == ["sift", "re sift", "keep", "re keep"]
    assert (hits(db, "bran"), spent(db)) == (1, {A: 300})


@pytest.mark.parametrize("follows", ["summary", "kept"])
def test_the_messages_that_a_compaction_keeps_follow_its_summary(db, tmp_path, follows):
    session = Transcript(A)
    session.exchange("old")
    kept = [session.user("new"), session.reply("re new")]
    summary = session.compact("so far", kept)
    session.exchange("next", summary if follows == "summary" else kept[-1])
    run_import(db, session.save(tmp_path))
    assert context(db, A) == ["so far", "new", "re new", "next", "re next"]


def test_records_that_a_compaction_writes_again_are_sent_and_not_counted(db, tmp_path):
    session = Transcript(A)
    session.exchange("old")
    session.exchange("new")
    last = session.add("system")
    again = session.records[-3:]
    session.records += [again[0] | {"parentUuid": session.compact("so far")}, *again[1:]]
    session.exchange("next", last)
    run_import(db, session.save(tmp_path))
    assert context(db, A) == ["so far", "new", "re new", "next", "re next"]
    assert spent(db) == {A: 300}


def test_a_sidechain_inside_a_transcript_is_a_subagent(db, tmp_path):
    session = Transcript(A)
    session.user("survey")
    task = session.call("task")
    root = session.user("count the millstones", None, isSidechain=True)
    session.reply("two", isSidechain=True, tokens=40)
    session.result("task", task)
    run_import(db, session.save(tmp_path))
    assert context(db, A) == ["survey", "task", "task!"]
    assert spent(db) == {A: 100, f"{A}/subagents/agent-{root}": 40}
    assert hits(db, "millstones") == 1


def test_what_lies_beside_a_log_is_found_in_a_zip_too(db, tmp_path):
    session = Transcript(A)
    session.call("c")
    session.result("c", text="<persisted-output>\nFull output saved to: /x/big.json\n")
    with ZipFile(tmp_path / "home.zip", "w") as packed:
        packed.writestr(f"mill/{A}.jsonl", jsonl(session.records))
        packed.writestr(f"mill/{A}/tool-results/big.json", json.dumps(chat("weevils")))
        packed.writestr("codex/sessions/rollout.jsonl", jsonl(Rollout("r").records))
        packed.writestr("codex/session_index.jsonl", jsonl([{"id": "r", "thread_name": "Rye"}]))
    run_import(db, tmp_path / "home.zip")
    assert {id: thread.title for id, thread in threads(db).items()} == {A: "", "r": "Rye"}
    assert hits(db, "weevils") == 1


def test_a_large_output_is_found_whole_and_sent_as_its_preview(db, tmp_path):
    session, folder = Transcript(A), tmp_path / A / "tool-results"
    folder.mkdir(parents=True)
    (folder / "big.txt").write_text("first\nweevils\n")
    (tmp_path / "secret").write_text("moths")
    (folder / "link.txt").symlink_to(tmp_path / "secret")
    session.user("list")
    for name in ("big", "link", "gone"):
        session.call(name)
        saved = f"Output too large (9KB). Full output saved to: /elsewhere/tool-results/{name}.txt"
        session.result(name, text=f"<persisted-output>\n{saved}\n\nPreview:\nfirst")
    (folder / "fetched.json").write_text('[{"role": "user", "content": "moths"}]')
    run_import(db, session.save(tmp_path).parent)
    assert (hits(db, "weevils"), hits(db, "moths")) == (1, 0)
    reply = db.call(v1.ContextRequest(thread_id=A, format="anthropic"))
    assert (reply.request.count("Preview"), "weevils" in reply.request) == (3, False)
    assert not reply.repairs


def queued(session):
    session.user("grind")
    session.call("c")
    session.queue("enqueue", content="finer")
    session.queue("enqueue", content="<task-notification>done</task-notification>")
    session.result("c")


ENDINGS = {
    "never sent": lambda s: None,
    "removed": lambda s: s.queue("remove"),
    "attached": lambda s: (s.attach("finer"), s.queue("remove", content="finer")),
    "removed, then attached": lambda s: (
        s.queue("remove"),
        s.attach([{"type": "text", "text": "finer"}]),
    ),
    "dequeued": lambda s: (s.queue("dequeue"), s.user("finer")),
    "sent without a word": lambda s: s.user("finer"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_prompt_typed_in_mid_turn_is_one_user_message(db, tmp_path, ending):
    queued(session := Transcript(A))
    run_import(db, session.save(tmp_path))
    ENDINGS[ending](session)
    session.reply("ground")
    run_import(db, session.save(tmp_path))
    assert (prompts(db, A), hits(db, "finer")) == (["grind", "finer"], 1)
    assert context(db, A) == ["grind", "c", "c!", "finer", "ground"]
    assert spent(db) == {A: 200}


def test_a_prompt_that_is_typed_twice_or_taken_back(db, tmp_path):
    queued(session := Transcript(A))
    session.queue("remove")
    session.queue("enqueue", content="coarser")
    session.queue("popAll", content="coarser")
    session.reply("ground")
    session.user("finer")
    run_import(db, session.save(tmp_path))
    assert prompts(db, A) == ["grind", "finer", "coarser", "finer"]
    assert "coarser" not in context(db, A)


def rolled_back():
    rollout = Rollout(A)
    rollout.say("<environment_context>mill</environment_context>")
    rollout.exchange("one")
    rollout.say("<turn_aborted>stopped</turn_aborted>")
    rollout.exchange("two")
    rollout.exchange("three")
    return rollout


@pytest.mark.parametrize(
    ("undone", "left"),
    [([0], 7), ([1], 5), ([1, 1], 2), ([2], 2), ([9], 0)],
    ids=str,
)
def test_codex_rollbacks(db, tmp_path, undone, left):
    rollout = rolled_back()
    said = [
        each["payload"]["content"][0]["text"]
        for each in rollout.records
        if "content" in each["payload"]
    ]
    for count in undone:
        rollout.event("thread_rolled_back", num_turns=count)
    rollout.say("next")
    run_import(db, rollout.save(tmp_path))
    assert context(db, A) == [*said[: left + 1], "next"]
    assert (hits(db, "three"), spent(db)) == (1, {A: 300})


def test_a_codex_compaction_and_a_rollback_into_it(db, tmp_path):
    rollout = rolled_back()
    sealed = {"type": "compaction", "encrypted_content": "c2VhbGVk"}
    rollout.add(
        "compacted", {"message": "", "replacement_history": [item("one"), sealed, item("three")]}
    )
    rollout.exchange("four")
    rollout.event("thread_rolled_back", num_turns=2)
    run_import(db, rollout.save(tmp_path))
    sent = json.loads(db.call(v1.ContextRequest(thread_id=A, format="openai-responses")).request)
    assert (len(sent["input"]), sent["input"][1], context(db, A)) == (2, sealed, ["one"])
    assert prompts(db, A) == ["one", "two", "three", "four"]


def test_an_older_codex_compaction_keeps_the_prompts(db, tmp_path):
    rollout = rolled_back()
    for summary in ("first summary", "second summary"):
        rollout.add("compacted", {"message": summary})
    run_import(db, rollout.save(tmp_path))
    assert context(db, A) == ["one", "two", "three", "second summary"]


def test_a_codex_file_that_goes_on_from_an_earlier_line(db, tmp_path):
    first = rolled_back()
    second = Rollout(A, 1000, first=5, history_base={"thread_id": A, "end_ordinal_exclusive": 5})
    second.say("instead")
    run_import(db, first.save(tmp_path, "1"), second.save(tmp_path, "2"))
    assert context(db, A)[1:] == ["one", "re one", "instead"]


def test_a_search_for_tools_is_a_call(db, tmp_path):
    rollout = Rollout(A)
    rollout.say("find")
    rollout.add(
        "response_item", {"type": "tool_search_call", "call_id": "s", "arguments": {"q": 1}}
    )
    rollout.add("response_item", {"type": "tool_search_output", "call_id": "s", "tools": ["sieve"]})
    assert counts(run_import(db, rollout.save(tmp_path))) == (1, 0, 0, 4)
    assert (context(db, A), hits(db, "sieve")) == (["find", "s", "s!"], 1)


COMMAND = "<command-name>/{}</command-name><command-args>{}</command-args>"
PROMPT = "<command-message>x</command-message>" + COMMAND


@pytest.mark.parametrize(
    ("opening", "title"),
    [
        (PROMPT.format("fix", "the sluice"), "/fix the sluice"),
        (PROMPT.format("init", ""), "/init"),
        (COMMAND.format("model", "opus"), "later"),
        (COMMAND.format("status", ""), "later"),
        ("<ide_selection>a\nb</ide_selection>\nOil it.", "Oil it."),
        ([{"type": "text", "text": t} for t in ("<ide_selection>a</ide_selection>", "Oil")], "Oil"),
        (PROMPT.format("fix", "水" * 99), f"/fix {'水' * 54}…"),
    ],
)
def test_a_claude_code_title_is_the_persons_words(db, tmp_path, opening, title):
    session = Transcript(A)
    session.user(opening)
    session.user("expanded", isMeta=True)
    session.user("later")
    run_import(db, session.save(tmp_path))
    assert threads(db)[A].title == title


def test_a_codex_title_is_its_name_or_the_persons_words(db, tmp_path):
    def title():
        run_import(db, rollout.save(tmp_path / "sessions/2026/05/01"))
        return threads(db)[A].title

    rollout = Rollout(A)
    rollout.say(
        "# Context from my IDE setup:\n\n## Open tabs:\n\n## My request for Codex:\nOil it.\n"
    )
    assert title() == "Oil it."
    rollout.event("thread_name_updated", thread_id=A, thread_name="Oiling")
    assert title() == "Oiling"
    names = "".join(json.dumps({"id": A, "thread_name": name}) + "\r\n" for name in ("Old", "New"))
    (tmp_path / "session_index.jsonl").write_text(f'{names}{{"id": "cut', encoding="utf-8-sig")
    assert title() == "New"
