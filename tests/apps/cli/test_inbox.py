"""`enqueue` and `annotate`, and what the other commands show of them."""

from support.clients import texts, thread_of


def test_enqueue_works_while_the_thread_is_held_and_show_has_it_last(cli, db):
    with thread_of(db, "one", id="a").lock():
        cli("enqueue", "a", "two \x1b[2J")
    assert texts(db.thread("a").inbox()) == ["two \x1b[2J"]
    shown = cli("show", "a").out
    assert shown.index("#1 user") < shown.index("inbox user") < shown.index("  two")
    assert "\x1b" not in shown
    assert "inbox" not in cli("show", "a", "--to", 1).out
    assert [turn["seq"] for turn in cli("show", "a", "--json").objects] == [1]
    assert [turn["seq"] for turn in cli("show", "a", "--inbox", "--json").objects] == [0]


def test_ls_finds_the_threads_that_wait(cli, db):
    db.create("idle")
    cli("enqueue", "--create", "new", "hello")
    assert [thread["id"] for thread in cli("ls", "--waiting", "--json").objects] == ["new"]


def test_annotate_takes_json_or_text(cli, db):
    chat = thread_of(db, "one", id="a")
    db.create("plain")
    cli("annotate", "a", 1, "rating=-1", "note=too long", "gone=1")
    cli("annotate", "a", 1, "--unset", "gone")
    assert next(chat.turns()).annotations == {"rating": -1, "note": "too long"}
    assert "★ rating = -1" in cli("show", "a").out
    for flags in (["--annotation", "note=too long"], ["--annotated", "rating"]):
        assert [thread["id"] for thread in cli("ls", *flags, "--json").objects] == ["a"]
    assert "past the end" in cli("annotate", "a", 2, "rating=1", status=1).err
