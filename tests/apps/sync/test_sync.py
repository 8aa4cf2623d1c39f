"""`threadd sync`, with a daemon that follows real folders."""

import json
import shutil

import psutil
import pytest
from support import tools
from support.clients import wait_until
from support.erased import check_erased, new_secret, traces
from support.following import Session, holds, settled
from support.importing import SAMPLE, chat, jsonl, sample, texts, threads

from threadd.testing import Daemon


def follower(daemon):
    children = psutil.Process(daemon.pid).children()
    return next((each for each in children if "threadd.apps.sync" in each.cmdline()), None)


def flush(db, folder):
    """Wait until sync has dealt with all that was written so far."""
    for _ in range(2):
        marker = Session(folder).say("Marker")
        holds(db, marker.id, "Marker")


def test_it_follows_growth_and_new_files_and_says_what_failed(cli, db, user):
    projects = user / ".claude/projects"
    old = Session(projects / "loom").say("One")
    assert cli("sync", "add").lines == [f"Following {projects} (Claude Code)"]
    holds(db, old.id, "One")
    line = old.lines("Three")
    old.write(f"broken\n{line[:30]}")
    new = Session(projects / "a" / "new" / "folder").say("Two")
    holds(db, new.id, "Two")
    old.write(line[30:])
    holds(db, old.id, "One", "Three")

    [status] = settled(cli)
    assert (status["files"], status["failed"], status["failures"][0]["line"]) == (2, 1, 2)
    assert cli("sync", "ls").rows == [
        [str(projects), "Claude Code", "default", "following", "2", "1"]
    ]
    assert cli("status", "--json").objects[0]["following"][0]["path"] == str(projects)
    shown = cli("status").out
    assert f"follows  {projects} (Claude Code, 2 files)" in shown
    assert f"failed   {old.path}: line 2: not valid JSON" in shown

    old.path.unlink()
    wait_until(lambda: settled(cli)[0]["failed"] == 0)
    cli("sync", "rm", projects)
    assert (cli("sync", "ls").out, threads(db).keys()) == ("", {old.id, new.id})
    assert list(db.records.scan(b"threadd.sync/")) == []


@pytest.mark.slow
def test_removing_one_folder_leaves_the_others_followed(cli, user):
    for name in ("kept", "dropped"):
        (user / name).mkdir()
    cli("sync", "add", user / "kept", user / "dropped")
    cli("sync", "rm", user / "dropped")
    [status] = cli("sync", "ls", "--json").objects
    assert status["path"] == str(user / "kept")
    assert status["state"] in ("importing", "following")


def test_wrong_calls(cli, user):
    assert "name a folder" in cli("sync", "add", status=1).err
    assert "neither a folder nor a file" in cli("sync", "add", user / "absent", status=2).err
    assert "is not followed" in cli("sync", "rm", user, status=1).err
    # The list is a file of the daemon's own machine, so no caller from elsewhere can add to it.
    refusal = cli("sync", "add", user, "--address", "127.0.0.1:1", status=2).err
    assert "only the daemon of THREADD_HOME" in refusal


@pytest.mark.slow
def test_a_restart_reads_only_what_is_new(own_daemon, cli, db, user):
    """A line in the middle is spoiled in place, which only a reading of the whole would report."""
    session = Session(user).say("x" * 9000, "Middle", "y" * 9000)
    cli("sync", "add", user)
    holds(db, session.id, "x" * 9000, "Middle", "y" * 9000)
    settled(cli)
    child = follower(own_daemon)
    own_daemon.kill()
    wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert cli("sync", "ls", "--json").objects[0]["state"] == "stopped"
    with session.path.open("r+b") as file:
        file.seek(session.path.read_bytes().index(b'"Middle"'))
        file.write(b"?")
    session.say("While it was down")
    own_daemon.start()
    wait_until(lambda: texts(db, session.id)[-1] == "While it was down")
    follower(own_daemon).kill()
    session.say("After its child was killed")
    wait_until(lambda: texts(db, session.id)[-1] == "After its child was killed")
    assert settled(cli)[0]["failures"] == []
    assert "line 2" in cli("import", "--dry-run", user, status=1).err


@pytest.mark.slow
def test_what_was_deleted_here_stays_deleted(own_daemon, cli, db, user):
    before, gone, cut, secret = (Session(user).say("One", "Two swordfish") for _ in range(4))
    unnamed = tools.put(user / "chats.jsonl", jsonl([chat("Unnamed")]))
    shutil.copy(SAMPLE["chatgpt"], user)
    cli("import", before.path)
    (user / "archive.jsonl").write_bytes(cli("export", before.id).data)
    db.thread(before.id).delete()
    cli("sync", "add", user)
    settled(cli)
    [fork] = [id for id in threads(db) if "~" in id]
    [derived] = [id for id in threads(db) if id.startswith("import-")]
    for id in (gone.id, fork, derived):
        db.thread(id).delete()
    db.thread(cut.id).truncate(keep=1)
    db.thread(secret.id).redact("swordfish")
    redacted = texts(db, secret.id)

    for session in (before, gone, cut, secret):
        session.say("Three")
    unnamed.write_text(jsonl([chat("Unnamed", "And more")]))
    holds(db, cut.id, "One", "Three")
    # Following anew forgets how far each file was read.
    cli("sync", "rm", user)
    cli("sync", "add", user)
    assert settled(cli)[0]["failures"] == []
    assert threads(db).keys().isdisjoint({before.id, gone.id, fork, derived})
    assert (texts(db, cut.id), texts(db, secret.id)) == (["One", "Three"], [*redacted, "Three"])

    cli("import", gone.path)
    gone.say("Four")
    holds(db, gone.id, "One", "Two swordfish", "Three", "Four")
    cli("verify")


@pytest.mark.slow
def test_a_deleted_thread_is_erased_though_its_file_is_followed(own_daemon, cli, db, user):
    id, title = secrets = new_secret(), new_secret()
    session = Session(user, id).say(title)
    session.write(jsonl([{"type": "custom-title", "customTitle": title, "sessionId": id}]))
    cli("sync", "add", user)
    holds(db, id, title)
    session.write(f"broken {title}\n")
    wait_until(lambda: settled(cli)[0]["failed"])
    assert {secret for secret, _, _ in traces(secrets, own_daemon.home)} == set(secrets)
    db.thread(id).delete()
    session.say(title)
    flush(db, user)
    cli("compact")
    check_erased(secrets, own_daemon.home)


@pytest.mark.slow
@pytest.mark.parametrize("move", [("backup", "restore"), ("export", "import")])
def test_a_copy_of_the_store_knows_what_was_deleted(cli, db, user, tmp_path, move):
    kept, gone = Session(user).say("Kept"), Session(user).say("Gone")
    cli("import", user)
    db.thread(gone.id).delete()
    copy = tmp_path / "copy"
    if move[0] == "backup":
        cli("backup", copy)
    else:
        copy.write_bytes(cli("export", "--all").data)
    other = Daemon(tmp_path / "other")
    cli.env["THREADD_HOME"] = str(other.home)
    if move[1] == "restore":
        cli.piped("restore", copy)
    with other, other.connect() as second:
        if move[1] == "import":
            cli("import", copy)
        cli("sync", "add", user)
        settled(cli)
        assert threads(second).keys() == {kept.id}


@pytest.mark.slow
def test_a_database_a_namespace_a_lease_and_a_folder_that_comes_back(own_daemon, cli, user):
    export, path = sample("hermes"), user / ".hermes/state.db"
    tools.hermes_database(path, export)
    (folder := user / "logs").mkdir()
    cli("sync", "add", path, folder, "--namespace", "work")
    with own_daemon.connect(namespace="work") as db:
        holds(db, export["id"], "Count the spools.", "Two spools.")
        with db.thread(export["id"]).lock():
            export["messages"].append({"id": 5, "role": "user", "content": "Dye them."})
            tools.hermes_database(path, export)
            wait_until(lambda: "lease" in json.dumps(settled(cli)))
        holds(db, export["id"], "Count the spools.", "Two spools.", "Dye them.")
        wait_until(lambda: not settled(cli)[0]["failed"])

        folder.rmdir()
        wait_until(lambda: settled(cli)[1]["state"] == "missing")
        session = Session(folder).say("Back")
        holds(db, session.id, "Back")
        session.say("And followed")
        holds(db, session.id, "Back", "And followed")


@pytest.mark.slow
def test_a_deleted_session_keeps_its_subagents_and_gains_none(cli, db, user):
    def subagent(name):
        agent = Session(user, parent.id)
        agent.path = user / parent.id / "subagents" / f"agent-{name}.jsonl"
        record = json.loads(agent.lines("Look")) | {"isSidechain": True, "agentId": name}
        agent.write(jsonl([record]))
        return f"{parent.id}/subagents/agent-{name}"

    parent = Session(user).say("One")
    early = subagent("early")
    cli("sync", "add", user)
    holds(db, parent.id, "One")
    holds(db, early, "Look")
    assert "Would keep 1 subagent" in cli("rm", parent.id, "--dry-run").err
    said, command = cli("rm", parent.id).err.splitlines()[-1].split("; to delete: threadd ")
    late = subagent("late")
    flush(db, user)
    assert (said, threads(db).keys() & {early, late}) == ("Kept 1 subagent", {early})
    cli(*command.split(), "--yes")
    assert early not in threads(db)
