"""The Go module and the npm tarball, as a project outside the checkout uses them."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from support.languages import CLIENTS, ROOT, blocks_in, environment, need, run

TIMESTAMP = "1712345678.000100"
USES_BUFFERS = """
import { connect, native } from "threadd";
await using db = await connect();
const chat = await db.create();
const file: Buffer = await chat.getArtifact((await chat.putArtifact(Buffer.from("hi"))).id);
const sent = native("unknown", { n: 1 });
await chat.append(sent);
const [stored] = await chat.turns().all();
console.log(file.toString("hex"), `${sent.native!.data}`, `${stored!.native!.data}`);
"""
# The two ways in which a program could write a message as JSON before the client helped with that.
WRITES_BIGINTS = """
import { native } from "threadd";
const turn = native("unknown", [1]);
console.log(JSON.stringify(turn, (_, value) => (typeof value === "bigint" ? `${value}` : value)));
Object.assign(BigInt.prototype, { toJSON() { return Number(this); } });
console.log(JSON.stringify(turn));
"""


@pytest.fixture(scope="module")
def go_programs(tmp_path_factory):
    need("go")
    module, project = CLIENTS / "go", tmp_path_factory.mktemp("go-project")
    shutil.copytree(module / "examples/bridge", project / "example")
    (project / "readme").mkdir()
    program = "".join(blocks_in(module / "README.md", "go"))
    # The second block is a function, which is called at the end of the first.
    call = "\tlease.Release()\n\treturn support(ctx, db, chat)\n}"
    (project / "readme/main.go").write_text(program.replace("\treturn nil\n}", call, 1))
    run("go", "mod", "init", "conduit", cwd=project)
    run("go", "mod", "edit", "-require=threadd@v0.0.0", f"-replace=threadd={module}", cwd=project)
    # Known sums spare a trip to the checksum database.
    shutil.copy(module / "go.sum", project)
    run("go", "mod", "tidy", cwd=project)
    run("go", "build", "-o", "bin/", "./...", cwd=project)
    return {name: [project / "bin" / name] for name in ("example", "readme")}


@pytest.fixture(scope="module")
def typescript_programs(packed, tmp_path_factory):
    project = tmp_path_factory.mktemp("node-project")
    (project / "package.json").write_text('{"type": "module"}')
    shutil.copy(packed / "examples/bot.ts", project / "example.ts")
    (project / "readme.ts").write_text("".join(blocks_in(packed / "README.md", "ts")))
    (project / "bytes.ts").write_text(USES_BUFFERS)
    (project / "json.ts").write_text(WRITES_BIGINTS)
    # A project that has an older AI SDK can still install the client.
    (project / "ai").mkdir()
    (project / "ai/package.json").write_text('{"name": "ai", "version": "5.0.0"}')
    (tarball,) = packed.glob("*.tgz")
    quiet = ["--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"]
    run("npm", "install", *quiet, tarball, "./ai", "@types/node@20", cwd=project)
    settings = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"]
    run(packed / "node_modules/.bin/tsc", *settings, *project.glob("*.ts"), cwd=project)
    return {path.stem: ["node", path] for path in project.glob("*.js")}


@contextmanager
def running(command, db):
    env = os.environ | environment(db)
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("language", ["go", "typescript"])
def test_the_readme(request, language, db):
    command = request.getfixturevalue(f"{language}_programs")["readme"]
    output = run(*command, env=environment(db))
    assert output == "1 user Move my flight\n2 assistant To which day?\nsupport:42\n"
    chat = db.thread("support:42")
    assert [(turn.text, turn.annotations) for turn in chat.turns(start=3)] == [
        ("And my bag?", {}),
        ("It follows you.", {"rating": 1}),
    ]
    assert not chat.info().is_running


def test_bytes_are_buffers_in_node(typescript_programs, db):
    assert run(*typescript_programs["bytes"], env=environment(db)) == '6869 {"n":1} {"n":1}\n'


def test_a_program_that_wrote_messages_as_json_writes_the_same(typescript_programs):
    turns = map(json.loads, run(*typescript_programs["json"]).splitlines())
    data = {"type": "Buffer", "data": list(b"[1]")}
    assert [(turn["seq"], turn["native"]["data"]) for turn in turns] == [("0", data), (0, data)]


def test_go_and_node_take_turns_while_python_watches(go_programs, typescript_programs, db):
    with ExitStack() as stack:
        watcher, bot = (
            stack.enter_context(running([*command, TIMESTAMP], db))
            for command in (
                [sys.executable, ROOT / "examples/slack_watcher.py"],
                typescript_programs["example"],
            )
        )
        answers = run(*go_programs["example"], TIMESTAMP, env=environment(db), input="Hi\nblåbær\n")
        assert answers == "You said: Hi\nYou said: blåbær\n"
        assert [watcher.stdout.readline() for _ in range(4)] == [
            "1 bridge 'Hi'\n",
            "2 bot 'You said: Hi'\n",
            "3 bridge 'blåbær'\n",
            "4 bot 'You said: blåbær'\n",
        ]
        (info,) = db.list()
        chat = db.thread(info.id)
        with chat.lock(wait=True):
            chat.delete()
        assert (watcher.wait(), bot.wait()) == (0, 0)
