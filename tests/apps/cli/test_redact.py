"""`redact`."""

from support.clients import texts, thread_of


def test_the_text_can_come_on_standard_input(cli, db):
    chat, other = thread_of(db, "key -sk-1", "two", id="a"), thread_of(db, "-sk-1", id="b")
    assert cli("redact", "-sk-1", "--dry-run").lines == [
        "thread 'a': turn 1",
        "thread 'b': turn 1",
    ]
    done = cli("redact", "--thread", "a", input="-sk-1\r\n")
    assert "sk-1" not in done.out + done.err
    assert texts([*chat.turns(), *other.turns()]) == ["key [REDACTED]", "two", "-sk-1"]
    assert cli("redact", "--thread", "a", "--turn", 2, "--json").objects[0]["seqs"] == [2]


def test_it_fails_if_something_is_left(cli, db):
    artifact = db.create("a").put_artifact(b"hunter2")
    assert f"not rewritten: the artifact {artifact.id}" in cli("redact", "hunter2", status=1).err
    assert "needs --thread" in cli("redact", "--turn", 1, status=2).err
