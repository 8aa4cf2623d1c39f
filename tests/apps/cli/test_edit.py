"""`new`, `edit` and `append`."""

import codecs

import pytest


def test_new_sets_every_field(cli, db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = {
        name: f"the {name}" for name in ("title", "summary", "provider", "model", "app", "user")
    }
    flags = [f"--{name}={value}" for name, value in text.items()]
    flags += ["--cwd", ".", "--tag", "x", "--tag", "y", "--meta", "k=a=b", "--ttl", "2d"]
    assert cli("new", "--id", "a", *flags, "--archived").out == "a\n"
    wanted = text | {"cwd": str(tmp_path), "tags": ["x", "y"], "metadata": {"k": "a=b"}}
    wanted |= {"ttl": "172800s", "archived": True}
    (made,) = cli("show", "a", "--info", "--json").objects
    assert {name: made[name] for name in wanted} == wanted


def test_new_with_a_taken_or_no_id(cli, db):
    made = cli("new", "--title", "First").out.strip()
    cli("new", "--id", made, status=1)
    assert cli("new", "--id", made, "--exist-ok", "--title", "Second").out.strip() == made
    assert db.thread(made).info().title == "First"


def test_edit_changes_only_what_it_names(cli, db):
    cli(
        "new",
        "--id",
        "a",
        "--title=T",
        "--summary=S",
        "--tag=x",
        "--meta=k=1",
        "--meta=j=2",
        "--ttl=1d",
    )
    changes = [
        "--summary=",
        "--remove-tag=x",
        "--tag=y",
        "--remove-meta=k",
        "--clear-ttl",
        "--archived",
    ]
    (got,) = cli("edit", db.thread("a").info().fingerprint, *changes, "--json").objects
    assert (got["title"], got["summary"], got["tags"]) == ("T", "", ["y"])
    assert (got["metadata"], got["archived"], "ttl" in got) == ({"j": "2"}, True, False)
    (got,) = cli("edit", "a", "--no-archived", "--ttl", "0", "--json").objects
    assert (got["archived"], got["ttl"]) == (False, "0s")
    assert "name something" in cli("edit", "a", status=2).err


def test_append_text(cli, db):
    chat = db.create("a")
    assert cli("append", chat.info().fingerprint, "-1", "is", "-hot").out == "1\n"
    assert cli("append", "a", "--role", "Assistant", input="two\n\nlines\n").out == "2\n"
    for _ in range(2):
        assert cli("append", "a", "--id", "t", "--author", "Ann", "--", "--help").out == "3\n"
    assert [(t.role, t.author, t.text) for t in chat.turns()] == [
        ("user", "", "-1 is -hot"),
        ("assistant", "", "two\n\nlines"),
        ("user", "Ann", "--help"),
    ]


MESSAGES = ['{"role": "user",  "content": "blå"}', '{"role":"assistant","content":"b","n":1.10}']


@pytest.mark.parametrize(
    "data",
    [
        "\n".join(MESSAGES).encode(),
        codecs.BOM_UTF8 + "\r\n\r\n".join([*MESSAGES, ""]).encode(),
        f"[\n  {MESSAGES[0]},\n  {MESSAGES[1]}\n]\n".encode("utf-16"),
    ],
)
def test_native_messages_stay_exact_however_the_file_was_saved(cli, db, data):
    assert cli("append", "a", "--create", "--format", "openai-chat", input=data).lines == ["1", "2"]
    assert [turn.native.decode() for turn in db.thread("a").turns()] == MESSAGES, "EXACT"


@pytest.mark.parametrize(
    ("flags", "data", "cause"),
    [
        ([], b"\n", "empty"),
        ([], b"\xff\x00\x80", "not text"),
        (["--format", "anthropic"], b"[]", "empty"),
        (["--format", "anthropic"], MESSAGES[0].encode() + b'\n{"role"', "line 2"),
        (["--format", "anthropic"], b"[" * 100_000, "not valid JSON"),
        (["--format", "openai-chat"], b'{"role": "wizard", "content": "x"}', "wizard"),
    ],
    ids=range(6),
)
def test_bad_input_changes_nothing(cli, db, flags, data, cause):
    assert cause in cli("append", "a", "--create", *flags, input=data, status=1).err
    assert not list(db.list())


def test_append_respects_heads_and_leases(cli, db):
    cli("append", "a", "x", status=1)
    chat = db.create("a")
    head = chat.info().head
    cli("append", "a", "x", "--expected-head", head)
    cli("append", "a", "y", "--expected-head", head, status=1)
    with chat.lock(holder="bot"):
        assert "bot" in cli("append", "a", "z", status=1).err
    assert [turn.text for turn in chat.turns()] == ["x"]
