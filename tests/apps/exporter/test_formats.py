"""What each format makes of a thread."""

import json

import pytest
from markdown_it import MarkdownIt
from support.clients import said, thread_of
from support.images import picture
from support.importing import SAMPLE, SESSION, chat, read_one, run_import, sample, threads
from support.turns import turn

from threadd import v1
from threadd.common import jsontext
from threadd.formats import messages


@pytest.fixture
def through(cli, db, tmp_path):
    """Imports a file's bytes or a JSON value, and exports all in a format."""

    def run(source, format):
        (path := tmp_path / "source").write_bytes(
            source if isinstance(source, bytes) else json.dumps(source).encode()
        )
        assert run_import(db, path).skipped == 0
        return cli("export", "--all", "--format", format)

    return run


def exact(data):
    return jsontext.loads(data, "the file")


@pytest.mark.parametrize("format", ["claude-code", "codex"])
def test_native_gives_a_log_byte_for_byte(through, format):
    assert through(SAMPLE[format].read_bytes(), "native").data == SAMPLE[format].read_bytes()


@pytest.mark.parametrize("style", [{}, {"ensure_ascii": False, "separators": (",", ":")}])
@pytest.mark.parametrize(
    "record",
    [
        chat("Søk", "1"),
        {"id": "é", "system": "Be brief.", **chat("Søk"), "tools": [{"messages": [1]}]},
        {"tools": [{"messages": [1]}], "history": [{"role": "user", "content": "Hi"}]},
        {"conversations": [{"from": "human", "value": "Søk"}], "system": "Be brief."},
        {"input": [said("Hi")], "output": [said("Ho", "assistant")], "instructions": "Be brief."},
    ],
)
def test_native_gives_a_conversation_on_one_line_as_it_was(through, record, style):
    line = json.dumps(record, **style).encode() + b"\n"
    assert through(line, "native").data == line


@pytest.mark.parametrize(
    "format", ["anthropic", "gemini", "openai-responses", "claude-ai", "sharegpt", "ore", "kodelet"]
)
def test_native_gives_a_document_as_equal_json(through, format):
    source = exact(SAMPLE[format].read_bytes())
    exported = [exact(line) for line in through(SAMPLE[format].read_bytes(), "native").lines]
    assert exported == (source if isinstance(source, list) else [source])


def test_native_gives_each_branch_of_a_chatgpt_tree(through):
    [source] = sample("chatgpt")
    main, fork = through([source], "native").objects
    assert main | {"mapping": main["mapping"] | fork["mapping"]} == source
    assert read_one(fork).branches == []


def test_native_says_what_it_cannot_give(cli, db):
    run_import(db, SAMPLE["claude-code"])
    db.thread(SESSION).append(said("Added here"))
    done = cli("export", SESSION, "--format", "native")
    assert (done.data, "left out 1 of its turns" in done.err) == (
        SAMPLE["claude-code"].read_bytes(),
        True,
    )
    db.create("parts").append(turn("user", "No native form"))
    assert "native form" in cli("export", "parts", "--format", "native", status=1).err


ODD = {
    "ore": [
        {"metadata": None, "turns": None},
        {"metadata": {"n": 1.50, "": "x"}, "updated_at": None, "extra": [1]},
        {"id": 7, "turns": [{"role": "Critic", "artifacts": [{"kind": "new"}], "more": 1}]},
    ],
    "kodelet": [
        {"rawMessages": None, "metadata": None, "toolResults": None, "usage": None, "cwd": ""},
        {"metadata": {"user:a": 1, "n": None}, "toolResults": {"unmatched": {}}, "summary": " "},
        {"provider": "openai", "rawMessages": [said("Hi", "Human"), said("Ho", "ASSISTANT")]},
        {"provider": "google", "rawMessages": [{"parts": [{"text": "Hi"}]}]},
        {"provider": "openai", "rawMessages": [{"type": "reasoning", "content": "Hm"}]},
    ],
}


@pytest.mark.parametrize(
    ("format", "change"), [(format, each) for format in ODD for each in [{}, *ODD[format]]]
)
def test_ore_and_kodelet_come_back_as_equal_json(through, format, change):
    source = json.dumps(sample(format) | change).encode()
    assert jsontext.equal(exact(through(source, format).data), exact(source))


def test_a_kodelet_record_follows_what_happens_here(cli, db):
    run_import(db, SAMPLE["kodelet"])
    [source] = threads(db).values()
    fork = db.thread(source.id).fork(id="fork", summary="Mine")
    fork.append(turn("user", "More", usage=v1.Usage(input_tokens=3)))
    again = read_one(cli("export", "fork", "--format", "kodelet").data)
    assert (again.id, again.fields.summary, again.usage.input_tokens) == ("fork", "Mine", 3)
    assert (again.lineage.source_id, again.turns[-1].parts[0].text) == (source.id, "More")
    assert again.updated == threads(db)["fork"].updated_at.ToNanoseconds()


def test_any_source_in_any_format_reads_back_with_its_words(cli, db):
    run_import(db, *SAMPLE.values())
    held = {id: db.thread(id).turns().all() for id in threads(db)}
    for format in (*messages.FORMATS, "ore", "kodelet"):
        exported = cli("export", *held, "--format", format).data.splitlines()
        for (id, history), line in zip(held.items(), exported, strict=True):
            words = "".join(p.text for each in read_one(line, format).turns for p in each.parts)
            for each in history:
                if each.role in ("user", "assistant"):
                    assert all(part.text in words for part in each.parts), (format, id, each.seq)


def test_a_message_format_has_the_whole_history_and_its_files(cli, db):
    talk = db.create("a")
    image = v1.Media(artifact_id=talk.put_artifact(picture()).id)
    call = v1.Part(tool_call=v1.ToolCall(id="c", name="look", arguments="{}"))
    talk.append(
        turn("user", "Before", v1.Part(image=image)),
        turn("assistant", call),
        turn("user", "Summary", replaces=v1.Range()),
    )
    for format in ("openai-chat", "ore"):
        first = read_one(cli("export", "a", "--format", format).data).turns[0]
        assert (first.parts[0].text, first.parts[1].image.inline) == ("Before", picture())
    assert "unanswered_call (1)" in cli("export", "a", "--format", "anthropic").err


def test_markdown_reads_as_a_transcript(through):
    text = through(SAMPLE["claude-code"].read_bytes(), "markdown").out
    assert text.startswith("# Shuttle jam\n\n- Thread: 5e551000")
    assert ("## User\n" in text, "**Call:** " in text, "## Event" in text) == (True, True, False)


@pytest.mark.parametrize(
    ("text", "stays"),
    [
        ("**Bold**, `<b>` and\n\n```html\n<p>\n```", True),
        ("<script>alert(1)</script>", False),
        ("See ![](https://example.com/pixel.png)", False),
        ("[Click](javascript:alert(1))", False),
        ("[a]: https://example.com", False),
        ("````\nnever closed ```", False),
    ],
)
def test_markdown_keeps_a_message_to_itself(cli, db, text, stays):
    thread_of(db, text, "Next", id="<i>", title=text)
    exported = cli("export", "<i>", "--format", "markdown").out
    page = MarkdownIt().render(exported)
    assert (text in exported, f"## User\n\n{text}\n" in exported) == (True, stays)
    assert page.endswith("<h2>User</h2>\n<p>Next</p>\n")
    assert not any(tag in page for tag in ("<script", "<img", "<a ", "<i>", "<b>"))


def test_real_files_come_back(cli, db, shared_data, tmp_path):
    def exported(path, format):
        before = threads(db).keys()
        run_import(db, shared_data / path)
        return cli("export", *threads(db).keys() - before, "--format", format).data

    for path in ("cases/kodelet.json", "cases/ore/5f0c1e52-7a39-4c1d-9b7e-000000000001.json"):
        format = "ore" if "/ore/" in path else "kodelet"
        assert jsontext.equal(
            exact(exported(path, format)), exact((shared_data / path).read_bytes())
        )
    logs = sorted(
        (shared_data / "claude-code").rglob("*.jsonl"), key=lambda log: log.stat().st_size
    )
    for path in (*(shared_data / "codex").rglob("*.jsonl"), logs[0]):
        assert exported(path, "native") == path.read_bytes()
    lines = (shared_data / "openai-chat/airline.jsonl").read_bytes().splitlines()[:20]
    (tmp_path / "some").write_bytes(b"\n".join(lines))
    assert sorted(exported(tmp_path / "some", "native").splitlines()) == sorted(lines)
