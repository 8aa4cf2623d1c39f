"""The histories of OpenCode, Gemini CLI, Cursor, the two Copilots, pi, OpenClaw and Hermes."""

import json
import re
from copy import deepcopy

import pytest
from support import tools
from support.cli import Cli
from support.importing import SAMPLE, counts, jsonl, run_import, sample, texts, threads, turns

ASKED, ANSWERED = "Count the spools.", "Two spools."
START = 1_767_225_600


def stamp(seconds):
    return f"2026-01-01T00:{seconds // 60:02}:{seconds % 60:02}.000Z"


def sent(db, thread_id):
    """The text of each message in Context, other than calls and their results."""
    found = []
    for message in db.thread(thread_id).context("openai-chat")["messages"]:
        content = message.get("content") or []
        blocks = [{"text": content}] if isinstance(content, str) else content
        found += [block["text"] for block in blocks if message["role"] != "tool"]
    return found


def tokens(*listed):
    names = ("input_tokens", "cache_read_tokens", "output_tokens")
    return tuple(sum(getattr(thread.usage, name) for thread in listed) for name in names)


@pytest.fixture(params=["at once", "as it grows"])
def take(request, db, tmp_path):
    """Imports a file's last version, or each in turn from its tail. Gives the thread's id."""

    def take(*versions, name="session.jsonl"):
        path, bookmarks = tmp_path / name, {}
        for records in versions if request.param == "as it grows" else versions[-1:]:
            tools.put(path, jsonl(records))
            counts(run_import(db, path, bookmarks=bookmarks))
        assert counts(run_import(db, path)) == (0, 0, 1, 0)
        [id] = threads(db)
        return id

    return take


def growing(records, start=2):
    return [records[:end] for end in range(start, len(records) + 1)]


@pytest.mark.parametrize(
    ("format", "title", "model", "spent", "cost"),
    [
        ("opencode", "Spool count", "gpt-test", (800, 1200, 100), 0.5),
        ("gemini-cli", "Spool count", "gemini-test", (800, 1200, 100), 0),
        ("copilot-cli", ASKED, "gpt-test", (800, 1200, 100), 0),
        ("copilot-vscode", "Spool count", "gpt-test", (1000, 0, 50), 0),
        ("pi", "Spool count", "claude-test", (800, 1200, 100), 0.5),
        ("hermes", "Spool count", "gpt-test", (800, 1200, 100), 0),
    ],
)
def test_an_exchange_with_a_call(db, format, title, model, spent, cost):
    report = run_import(db, SAMPLE[format])
    [thread] = threads(db).values()
    assert (thread.title, thread.model, list(thread.tags)) == (title, model, [format])
    assert (tokens(thread), thread.usage.input_cost + thread.usage.output_cost) == (spent, cost)
    assert thread.created_at.seconds == START
    user, call, result, reply = db.thread(thread.id).context("openai-chat")["messages"]
    assert (user["content"], result["content"], reply["content"]) == (ASKED, "red blue", ANSWERED)
    assert call["tool_calls"][0]["id"] == result["tool_call_id"] == "call_1"
    assert any("List them." in p.reasoning.text for t in turns(db, thread.id) for p in t.parts)
    # VS Code keeps the tokens of only the last of a request's rounds.
    assert [n.kind for n in report.notices] == ["unread"] * (format == "copilot-vscode")


def test_a_bare_import_finds_every_tool_and_nothing_else_of_theirs(daemon, db, tmp_path):
    chat = json.dumps([{"role": "user", "parts": [{"text": "A checkpoint"}]}])
    code = ".config/Code/User/workspaceStorage/1f"
    for path, content in {
        ".gemini/tmp/loom/chats/session-1.jsonl": "gemini-cli",
        ".gemini/tmp/loom/.project_root": "/srv/loom",
        ".gemini/tmp/loom/checkpoint-1.json": chat,
        ".cursor/projects/srv-loom/agent-transcripts/c1/c1.jsonl": "cursor",
        ".cursor/projects/srv-loom/agent-transcripts/c1/subagents/c2.jsonl": "cursor",
        ".cursor/projects/srv-loom/mcps/tool.json": chat,
        ".copilot/session-state/1/events.jsonl": "copilot-cli",
        ".copilot/session-state/1/workspace.yaml": "id: 1\nname: 'Spools: Ada''s'\n",
        ".copilot/session-state/1/files/chat.json": chat,
        f"{code}/chatSessions/1.jsonl": "copilot-vscode",
        f"{code}/workspace.json": '{"folder": "file:///srv/old%20loom"}',
        ".pi/agent/sessions/--srv-loom--/1.jsonl": "pi",
        ".openclaw/agents/main/sessions/1.trajectory.jsonl": '{"type": "run", "sessionId": "x"}',
    }.items():
        tools.put(tmp_path / path, content)
    tools.opencode_database(tmp_path / ".local/share/opencode/opencode.db", sample("opencode"))
    tools.hermes_database(tmp_path / ".hermes/profiles/work/state.db", sample("hermes"))
    agent = tmp_path / ".openclaw/agents/main/agent"
    tools.openclaw_database(agent / "openclaw-agent.sqlite", "claw", "Claw count")
    cli = Cli(daemon.home, db.namespace)
    cli("import", "--yes", env=tools.at_home(tmp_path))
    found = threads(db)
    assert sorted((t.tags[0], t.title, t.cwd) for t in found.values()) == [
        ("copilot-cli", "Spools: Ada's", "/srv/loom"),
        ("copilot-vscode", "Spool count", "/srv/old loom"),
        ("cursor", ASKED, ""),
        ("cursor", ASKED, ""),
        ("gemini-cli", "Spool count", "/srv/loom"),
        ("hermes", "Spool count", "/srv/loom"),
        ("openclaw", "Claw count", "/srv/loom"),
        ("opencode", "Spool count", "/srv/loom"),
        ("pi", "Spool count", "/srv/loom"),
    ]
    assert found["c2"].metadata["parent_thread"] == "c1"
    assert found["c1"].created_at.seconds == START
    assert sent(db, "claw") == [ASKED, ANSWERED]
    # An export is the same session as its rows in the database.
    assert counts(run_import(db, SAMPLE["opencode"], SAMPLE["hermes"]))[::3] == (0, 0)


@pytest.mark.parametrize(
    ("variable", "below", "program"),
    [
        ("KODELET_BASE_PATH", "storage.db", "kodelet"),
        ("XDG_DATA_HOME", "opencode/opencode-dev.db", "OpenCode"),
        ("GEMINI_CLI_HOME", ".gemini/tmp/p/chats/a.json", "Gemini CLI"),
        ("COPILOT_HOME", "session-state/1/events.jsonl", "Copilot CLI"),
        (
            "VSCODE_APPDATA",
            "Code/User/workspaceStorage/1/chatSessions/a.json",
            "Copilot in VS Code",
        ),
        ("PI_CODING_AGENT_DIR", "sessions/p/a.jsonl", "pi"),
        ("PI_CODING_AGENT_SESSION_DIR", "a.jsonl", "pi"),
        ("OPENCLAW_STATE_DIR", "agents/main/sessions/a.jsonl.reset.2026-01-01", "OpenClaw"),
        ("HERMES_HOME", "state.db", "Hermes"),
    ],
)
def test_a_variable_moves_a_history(daemon, tmp_path, variable, below, program):
    tools.put(tmp_path / "moved" / below, "{}")
    env = tools.at_home(tmp_path) | {variable: str(tmp_path / "moved")}
    [found] = Cli(daemon.home)("import", "--json", env=env).objects
    assert (found["program"], found["files"]) == (program, 1)


def entry(number, parent, type="message", **rest):
    return {"type": type, "id": f"e{number}", "parentId": parent, "timestamp": stamp(number)} | rest


def says(number, parent, text, role="user", **rest):
    return entry(number, parent, message={"role": role, "content": text} | rest)


def test_pi_returns_to_a_branch_that_it_had_left(db, take):
    more = [says(6, "e5", "Dye them."), says(7, "e4", "Sell them."), says(8, "e6", "Green.")]
    id = take(*growing(sample("pi") + more))
    assert sent(db, id) == [ASKED, ANSWERED, "Dye them.", "Green."]
    assert "Sell them." in texts(db, id)


def test_pi_compacts_edits_and_withholds(db, take):
    more = [
        says(6, "e5", "Dye them."),
        says(7, "e6", "Overloa", "assistant", stopReason="error"),
        says(8, "e7", "Dyed.", "assistant"),
        entry(9, "e8", "compaction", summary="There are two.", firstKeptEntryId="e6"),
        says(10, "e9", None, "bashExecution", command="ls", output="x", excludeFromContext=True),
        entry(11, "e10", "context_edit", targetId="e8", replacement={"content": "Dyed green."}),
    ]
    id = take(*growing(sample("pi") + more))
    assert sent(db, id) == ["There are two.", "Dye them.", "Dyed green."]
    assert "!ls|x" in texts(db, id)


def test_openclaw_moves_its_leaf_and_resets(db, take):
    more = [entry(6, "e5", "reset"), says(7, "e6", "Anew."), says(8, "e7", "Oops.")]
    more += [entry(9, "e8", "leaf", targetId="e7"), says(10, "e9", "Onward.")]
    assert sent(db, take(*growing(sample("pi") + more))) == ["Anew.", "Onward."]


def pi_fork():
    header, *entries = sample("pi")
    source = f"/home/ada/.pi/2026-01-01T00-00-00-000Z_{header['id']}.jsonl"
    return [header | {"id": "fork", "timestamp": stamp(30), "parentSession": source}, *entries]


def copilot_fork():
    start, *events = sample("copilot-cli")
    message = f'Forked from "Spools" ({start["data"]["sessionId"]}) as "More" (fork).'
    start["data"] |= {"sessionId": "fork", "startTime": stamp(30)}
    note = {"infoType": "fork", "message": message}
    return [
        start,
        *events,
        {"type": "session.info", "id": "f", "timestamp": stamp(30), "data": note},
    ]


def opencode_fork():
    fork = sample("opencode")
    fork["info"] |= {
        "id": "fork",
        "time": dict.fromkeys(("created", "updated"), START * 1000 + 30_000),
    }
    for message in fork["messages"]:
        message["info"]["id"] += "_copy"
    return [fork]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("format", "fork"),
    [("pi", pi_fork), ("copilot-cli", copilot_fork), ("opencode", opencode_fork)],
)
def test_a_fork_is_a_fork_and_repeats_no_usage(db, tmp_path, format, fork, order):
    for path in [SAMPLE[format], tools.put(tmp_path / "fork.jsonl", jsonl(fork()))][::order]:
        counts(run_import(db, path))
    found = threads(db)
    fork, [source] = found.pop("fork"), found.values()
    assert (tokens(source), tokens(fork)) == ((800, 1200, 100), (0, 0, 0))
    assert fork.lineage.source_uid == source.uid


def gemini(number, type, content, **rest):
    return {"id": f"m{number}", "timestamp": stamp(number), "type": type, "content": content} | rest


def test_gemini_rewinds_and_counts_late_tokens_once(db, take):
    late = gemini(8, "gemini", "Sold.", tokens={"input": 7, "output": 3})
    more = [gemini(5, "user", "/stats"), gemini(6, "user", "Dye them."), {"$rewindTo": "m6"}]
    more += [gemini(7, "user", "Sell them."), late | {"tokens": None}, late, late]
    id = take(*growing(sample("gemini-cli") + more))
    assert sent(db, id) == [ASKED, ANSWERED, "Sell them.", "Sold."]
    assert {"/stats", "Dye them."} <= set(texts(db, id))
    assert tokens(threads(db)[id]) == (807, 1200, 103)


def test_gemini_stores_a_checkpoint_only_where_it_differs(db, take):
    records = sample("gemini-cli")
    note = gemini(0, "user", [{"text": "<session_context>It is Thursday.</session_context>"}])
    resumed = {"$set": {"messages": [note, records[1], records[3], records[4], records[5]]}}
    kept = gemini(5, "user", "Dye them.")
    compressed = {"$set": {"messages": [note, gemini(6, "user", "There are two."), kept]}}
    id = take(*growing([*records, resumed, kept, compressed, gemini(7, "gemini", "Dyed.")]))
    assert sent(db, id) == ["There are two.", "Dye them.", "Dyed."]
    assert texts(db, id).count(ANSWERED) == 1
    assert tokens(threads(db)[id]) == (800, 1200, 100)


def test_geminis_old_document_and_its_migrated_lines_are_one_thread(db, tmp_path):
    header, asked, _, called, _, answered, _ = sample("gemini-cli")
    document = header | {"messages": [asked, called, answered]}
    tools.put(tmp_path / "session.json", json.dumps(document, indent=2))
    tools.put(
        tmp_path / "session.jsonl",
        jsonl([header, *document["messages"], gemini(5, "user", "Dye.")]),
    )
    for _ in range(2):
        counts(run_import(db, tmp_path))
    assert sent(db, header["sessionId"]) == [ASKED, ANSWERED, "Dye."]
    assert tokens(*threads(db).values()) == (800, 1200, 100)


def event(number, type, **data):
    return {"type": type, "data": data, "id": f"e{number}", "timestamp": stamp(number)}


def test_copilot_compacts_rewinds_and_keeps_a_subagent_apart(db, take):
    spent = {"inputTokens": 9, "outputTokens": 1}
    records = [
        *sample("copilot-cli"),
        event(
            10,
            "session.compaction_complete",
            success=True,
            summaryContent="There are two.",
            compactionTokensUsed=spent,
        ),
        event(11, "hook.start", hookType="userPromptSubmitted", input={"prompt": "Dye them."}),
        event(12, "user.message", content="Dye them."),
        event(13, "assistant.message", content="I am a helper.") | {"agentId": "helper"},
    ]
    undone, instead = (
        event(14, "user.message", content="Burn."),
        event(15, "user.message", content="Sell."),
    )
    id = take(*growing([*records, undone]), [*records, instead])
    assert sent(db, id) == ["There are two.", "Dye them.", "Sell."]
    assert tokens(threads(db)[id]) == (809, 1200, 101)


def test_an_older_copilot_gives_usage_only_at_shutdown(db, tmp_path):
    records = [each for each in sample("copilot-cli") if each["type"] != "session.usage_record"]
    path = tools.put(tmp_path / "events.jsonl", jsonl(records[:-1]))
    assert [notice.cause.split()[-1] for notice in run_import(db, path).notices] == ["usage"]
    assert run_import(db, tools.put(path, jsonl(records))).notices == []
    assert tokens(*threads(db).values()) == (800, 1200, 100)


def test_cursor_restores_a_checkpoint(db, take):
    def say(role, text):
        return {"role": role, "message": {"content": text}}

    first = [
        *sample("cursor"),
        say("user", "<user_query>Burn.</user_query>"),
        say("assistant", "OK"),
    ]
    second = [*first[:-2], say("user", "<user_query>Sell.</user_query>"), first[-1]]
    id = take(*growing(first), second, name="agent-transcripts/c1.jsonl")
    assert [text for text in sent(db, id) if "<" not in text] == [ASKED, ANSWERED, "Sell.", "OK"]


def test_vs_code_edits_a_request_and_summarizes(db, take):
    def request(number, text, **rest):
        reply = [
            {"value": "See "},
            {"kind": "inlineReference", "inlineReference": {"path": "a.py"}},
        ]
        return {"requestId": f"r{number}", "message": {"text": text}, "response": reply} | rest

    result = {"metadata": {"summaries": [{"toolCallRoundId": "round2", "text": "There are two."}]}}
    records = [
        *sample("copilot-vscode"),
        {"kind": 2, "k": ["requests"], "v": [request(2, "Burn.")]},
        {"kind": 2, "k": ["requests"], "i": 1, "v": [request(3, "Sell.", result=result)]},
    ]
    id = take(*growing(records, start=5))
    assert sent(db, id) == ["There are two.", "Sell.", "See `a.py`"]
    assert "Burn." in texts(db, id)


def opencode_with(*more, updated, **info):
    export = sample("opencode")
    export["info"] |= info
    export["info"]["time"]["updated"] = (START + updated) * 1000
    for number, role, part, rest in more:
        time = dict.fromkeys(("created", "completed"), (START + number) * 1000)
        about = {"id": f"msg_{number}", "role": role, "time": time} | rest
        part = {"type": "text", "text": part} if isinstance(part, str) else part
        export["messages"].append({"info": about, "parts": [part]})
    return [export]


def test_opencode_undoes_and_compacts(db, take):
    burn, sell = (4, "user", "Burn.", {}), (6, "user", "Sell.", {})
    ask = (7, "user", {"type": "compaction", "tail_start_id": "msg_6"}, {})
    told = (
        8,
        "assistant",
        "There are two.",
        {"summary": True, "finish": "stop", "parentID": "msg_7"},
    )
    undone = opencode_with(burn, updated=5, revert={"messageID": "msg_4"})
    id = take(opencode_with(burn, updated=4), undone)
    assert sent(db, id) == [ASKED, ANSWERED]
    take(opencode_with(sell, updated=6))
    assert sent(db, id) == [ASKED, ANSWERED, "Sell."]
    take(opencode_with(sell, ask, told, updated=8))
    assert sent(db, id) == ["There are two.", "Sell."]
    assert "Burn." in texts(db, id)


def test_an_older_copy_hides_nothing(db, tmp_path):
    newer = opencode_with((6, "user", "Sell.", {}), updated=6)
    for records in (newer, opencode_with((4, "user", "Burn.", {}), updated=4)):
        counts(run_import(db, tools.put(tmp_path / "a.json", jsonl(records))))
    assert "Sell." in sent(db, "ses_loom")


def test_opencodes_reply_waits_until_it_is_finished(db, tmp_path):
    export = sample("opencode")
    streaming = deepcopy(export)
    reply = streaming["messages"][-1]
    del reply["info"]["finish"], reply["info"]["time"]["completed"], reply["parts"][-1]
    reply["parts"][-1]["text"] = "Tw"
    [notice] = run_import(db, tools.opencode_database(tmp_path / "o.db", streaming)).notices
    assert "still being written" in notice.cause
    counts(run_import(db, tools.opencode_database(tmp_path / "o.db", export)))
    assert texts(db, "ses_loom") == [ASKED, ANSWERED]


def test_opencodes_folder_of_files(db, tmp_path):
    export = sample("opencode")
    tools.put(tmp_path / "session/p/ses_loom.json", json.dumps(export["info"]))
    for message in export["messages"]:
        info = message["info"] | {"sessionID": "ses_loom"}
        tools.put(tmp_path / f"message/ses_loom/{info['id']}.json", json.dumps(info))
        for number, part in enumerate(message["parts"]):
            part |= {"id": f"prt_{number}", "sessionID": "ses_loom"}
            tools.put(tmp_path / f"part/{info['id']}/prt_{number}.json", json.dumps(part))
    assert counts(run_import(db, tmp_path)) == (1, 0, 0, 4)
    assert sent(db, "ses_loom") == [ASKED, ANSWERED]


def test_hermes_rewinds_compacts_and_adds_to_its_totals(db, tmp_path):
    session = sample("hermes")

    def say(text, **totals):
        number = len(session["messages"]) + 1
        row = {"id": number, "role": "user", "content": text, "timestamp": START + number}
        session["messages"].append(row | {"active": 1})
        session.update(totals)
        counts(run_import(db, tools.hermes_database(tmp_path / "state.db", session)))
        return sent(db, session["id"])

    assert say('\0json:[{"type": "text", "text": "Burn."}]') == [ASKED, ANSWERED, "Burn."]
    session["messages"][-1]["active"] = 0
    assert say("Sell.", output_tokens=130) == [ASKED, ANSWERED, "Sell."]
    for row in session["messages"]:
        row["active"] = 0
    assert say("[CONTEXT SUMMARY]: Two.") == ["[CONTEXT SUMMARY]: Two."]
    assert tokens(*threads(db).values()) == (800, 1200, 130)


def test_a_damaged_session_of_a_database_spares_the_others(db, tmp_path):
    broken = sample("hermes") | {"id": "broken"}
    broken["messages"][1]["tool_calls"] = "[{"
    report = run_import(db, tools.hermes_database(tmp_path / "state.db", broken, sample("hermes")))
    [notice] = report.notices
    assert ("broken" in notice.cause, "tool_calls" in notice.cause, report.added) == (True, True, 1)


@pytest.mark.parametrize(
    ("format", "role"),
    [("cursor", "assistant"), ("gemini-cli", "gemini"), ("hermes", "assistant"), ("pi", "message")],
)
def test_an_unknown_role_is_said(db, tmp_path, format, role):
    text = re.sub(f'(: ?)"{role}"', r'\1"oracle"', SAMPLE[format].read_text(), count=1)
    notices = run_import(db, tools.put(tmp_path / "a.json", text)).notices
    assert any("unknown role" in notice.cause for notice in notices)


def test_hermes_as_the_first_release_read_it_is_not_sent_twice(db):
    counts(run_import(db, SAMPLE["hermes"], format="openai-chat"))
    counts(run_import(db, SAMPLE["hermes"]))
    assert sent(db, sample("hermes")["id"]) == [ASKED, ANSWERED]


@pytest.mark.parametrize("name", ["hermes.json", "opencode.json", "gemini-cli.json"])
def test_a_session_without_usage_says_so(db, shared_data, name):
    [notice] = run_import(db, shared_data / "tools" / name).notices
    assert (notice.kind, notice.cause.split(": ")[-1]) == ("unread", "usage")
