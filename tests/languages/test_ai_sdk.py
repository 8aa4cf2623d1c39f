"""The helper for the Vercel AI SDK, its guide, and the example app in a real browser."""

import os
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright
from support.languages import ROOT, blocks_in, environment, need, run
from support.web_drivers import bundle, by_http, workerd

PATIENCE_MS = 60_000
QUIET = ("--disable-gpu", "--disable-quic", "--disable-background-networking")


@pytest.mark.timeout(600)
def test_the_helper_under_the_sdks_own_chat(packed, db):
    """The cases are in clients/typescript/test/ai-sdk.test.ts."""
    output = run(
        "node", "--test-reporter=tap", packed / "dist/test/ai-sdk.test.js", env=environment(db)
    )
    assert "# fail 0" in output
    assert "# pass 0" not in output


def test_the_helper_in_workerd(packed, db, tmp_path):
    bundle(packed, packed / "dist/test/ai-sdk-worker.js", "workerd", tmp_path)
    run(*workerd(packed, tmp_path, **by_http(environment(db))))
    (thread,) = db.list()
    assert [turn.text for turn in db.thread(thread.id).turns()] == ["When?", "High tide"]


def test_the_guides_code_has_the_right_types(packed):
    page = ROOT / "docs/guides/ai-sdk.md"
    (folder := packed / "guide").mkdir()
    blocks = blocks_in(page, "tsx?")
    assert blocks
    for number, block in enumerate(blocks):
        (folder / f"{number}.tsx").write_text(block)
    (folder / "tsconfig.json").write_text('{"extends": "../tsconfig.json", "include": ["."]}')
    run(packed / "node_modules/.bin/tsc", "--noEmit", "--declaration", "false", "-p", folder)


class App:
    """The example, with a model that says only as many words as it is allowed."""

    def __init__(self, process, browser):
        self._process, self._browser = process, browser
        self.url = process.stdout.readline().strip()
        self.visitor = browser.new_context()
        self.faults = []

    def allow(self, words=1_000_000):
        print(words, file=self._process.stdin, flush=True)

    def tab(self, url=None, visitor=None):
        page = (visitor or self.visitor).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.goto(url or self.url)
        return page

    def strangers_tab(self, url):
        return self.tab(url, self._browser.new_context())


@pytest.fixture(scope="module")
def browser():
    need("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def app(packed, browser, db):
    command, pipe = ["node", packed / "dist/test/chat-app.js"], subprocess.PIPE
    env = os.environ | environment(db)
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            running = App(process, browser)
            yield running
            running.visitor.close()
            assert running.faults == []
        finally:
            process.kill()


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_role("button", name="Send").click()


def shows(page, *lines, busy=False):
    expect(page.locator("article :is(p, small)")).to_have_text(lines)
    expect(page.get_by_role("button", name="Stop")).to_be_enabled(enabled=busy)
    expect(page.get_by_role("alert")).to_have_count(0)


def exchange(question):
    answer = f"You asked: {question} High tide is at 06:12."
    return question, "Done", "Tide in Newlyn: 06:12", answer


def test_a_reply_outlives_a_reload_and_finishes_in_a_second_tab_too(app, db):
    first = app.tab()
    send(first, "<b>When?</b>")
    app.allow(2)
    begun = ("<b>When?</b>", "Working", "Tide in Newlyn: 06:12", "You asked:")
    shows(first, *begun, busy=True)
    first.reload()
    second = app.tab(first.url)
    for tab in (first, second):
        shows(tab, *begun, busy=True)

    app.allow()
    for tab in (first, second):
        shows(tab, *exchange("<b>When?</b>"))
    send(second, "Sure?")
    for tab in (first, second, app.tab(first.url)):
        shows(tab, *exchange("<b>When?</b>"), *exchange("Sure?"))
    (thread,) = db.list()
    assert (thread.title, thread.turn_count, thread.usage.output_tokens) == ("<b>When?</b>", 4, 20)

    stranger = app.strangers_tab(first.url)
    expect(stranger.get_by_role("alert")).to_have_text("There is no such chat.")


def test_another_tab_stops_regenerates_and_edits(app, db):
    first = app.tab()
    second = app.tab(first.url)
    send(first, "When?")
    app.allow(2)
    begun = ("When?", "Working", "Tide in Newlyn: 06:12", "You asked:")
    shows(second, *begun, busy=True)
    second.get_by_role("button", name="Stop").click()
    for tab in (second, first):
        shows(tab, "When?", "Unfinished", *begun[2:])

    app.allow()
    second.get_by_role("button", name="Regenerate").click()
    for tab in (second, first):
        shows(tab, *exchange("When?"))
    second.get_by_role("button", name="Edit").click()
    send(second, "Where?")
    for tab in (second, first):
        shows(tab, *exchange("Where?"))
    versions = db.list(archived=True, sort="created", ascending=True)
    last_words = [db.thread(each.id).turns().all()[-1].text.split()[-1] for each in versions]
    assert last_words == ["asked:", "06:12."]
