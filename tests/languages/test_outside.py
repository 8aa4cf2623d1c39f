"""The Go module and the npm tarball, as a project outside the checkout uses them."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from support.languages import CLIENTS, ROOT, blocks_in, environment, need, run

TIMESTAMP = "1712345678.000100"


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
    (tarball,) = packed.glob("*.tgz")
    quiet = ["--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"]
    run("npm", "install", *quiet, tarball, "@types/node@20", cwd=project)
    settings = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"]
    run(packed / "node_modules/.bin/tsc", *settings, "example.ts", "readme.ts", cwd=project)
    return {name: ["node", project / f"{name}.js"] for name in ("example", "readme")}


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
