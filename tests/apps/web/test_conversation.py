"""In a browser: a conversation, stored and live."""

import io
import json
import re
from urllib.parse import urlsplit

import pytest
from PIL import Image
from playwright.sync_api import expect
from support.reading import call, numbered, result, shown, turn
from support.web import say, viewing

from threadd import Turn, v1
from threadd.apps.web.conversation import WINDOW

TRAP = """'"><img src="http://127.0.0.1:1/x" onerror="alert(1)"><script>alert(2)</script>{{7*7}}"""
MARKDOWN_TRAPS = """
![pixel](http://127.0.0.1:1/pixel.png) ![own](usage) [run](javascript:alert(3)) [near](//localhost)
[page](data:text/html,x) <javascript:alert(4)> [quote](https://example.invalid/"onclick="alert(5))

<iframe src="usage"></iframe><style>body { display: none }</style><base href="/x/">

```"><script>alert(6)</script>
</code></pre><script>alert(7)</script>
```
"""


@pytest.mark.usefixtures("real_files")
def test_a_real_transcript_folds_its_machinery(page, viewer, viewed):
    [info] = viewed.list(contains="add myapp directory")
    turns = viewed.thread(info.id).turns().all()
    calls = [part for turn in turns for part in turn.parts if part.HasField("tool_call")]
    page.goto(viewer.url("thread", id=info.id))
    expect(page.locator(".call:has(.answer)")).to_have_count(len(calls))
    expect(page.locator(".result, details[open]")).to_have_count(0)
    expect(page.locator(".reasoning").first).to_be_visible()
    expect(page.locator("#usage dd")).to_contain_text(["3,828", "408", "22,912"])
    page.keyboard.press("o")
    expect(page.locator(".answer").first).to_be_visible()
    page.keyboard.press("e")
    expect(page.locator(".turn, .answer")).to_have_count(55)


def test_markdown_code_pictures_state_and_keys(page, viewer, viewed):
    png = io.BytesIO()
    Image.new("RGB", (30, 20)).save(png, "PNG")
    thread = viewed.create("../odd id?#%2F", state={"big": 2**53 + 1})
    stored = v1.Media(artifact_id=thread.put_artifact(png.getvalue()).id, media_type="image/png")
    inline = v1.Media(inline=png.getvalue(), media_type="image/png")
    thread.append(
        Turn.new(role="assistant", parts=[call("a", arguments='{"n":9007199254740993}')]),
        Turn.new(role="tool", parts=[result("a", "\x1b[31mfirst\x1b[0m", media=[stored])]),
        Turn.new(role="assistant", parts=[call("a", arguments='{"cut": "\\ud83d"}')]),
        Turn.new(role="tool", parts=[result("a", "second", is_error=True)]),
        Turn.new(role="user", parts=[v1.Part(image=inline)]),
        {"role": "assistant", "content": "**Bold**\n\n|a|\n|-:|\n|1|\n\n```py\nimport os\n```"},
    )
    page.goto(viewer.url("thread", id=thread.id, **{"from": 1}))
    expect(page.locator(".prose strong")).to_have_text("Bold")
    expect(page.locator(".prose td")).to_have_css("text-align", "right")
    expect(page.locator(".prose pre .kn")).to_have_text("import")
    expect(page.locator("#state dd")).to_have_text("9007199254740993")
    expect(page.locator(".arguments dd")).to_have_text(["9007199254740993", "\ufffd"])
    expect(page.locator(".call .answer pre")).to_have_text(["first", "second"])
    expect(page.locator(".failed pre")).to_have_text("second")
    for n in (0, 1):
        expect(page.locator(".picture img").nth(n)).to_have_js_property("naturalWidth", 30)

    for key in ("j", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_text("first", exact=True)).to_be_visible()
    for key in ("j", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_url(viewer.url("thread", id=thread.id, at=5))
    page.keyboard.press("?")
    expect(page.locator("#keys")).to_be_visible()


def test_stored_markup_stays_text_in_every_view(page, viewer, viewed):
    names = ("title", "summary", "cwd", "provider", "model", "app", "user")
    fields = dict.fromkeys(names, TRAP) | {"tags": [TRAP], "metadata": {TRAP: TRAP}}
    thread = viewed.create(TRAP, state={TRAP: TRAP}, **fields)
    artifact = thread.put_artifact(TRAP.encode(), name=TRAP, media_type="text/html")
    parts = [
        v1.Part(text=f"trapword {TRAP}\n{MARKDOWN_TRAPS}"),
        v1.Part(reasoning=v1.Reasoning(text=TRAP)),
        call(TRAP, TRAP, json.dumps({TRAP: TRAP, "command": TRAP})),
        result(TRAP, TRAP, name=TRAP),
        v1.Part(data=v1.Data(kind=TRAP, value=json.dumps(TRAP))),
        v1.Part(image=v1.Media(url="http://127.0.0.1:1/remote.png", media_type="image/png")),
        v1.Part(file=v1.Media(url="javascript:alert(8)", name=TRAP)),
    ]
    usage = {"output_tokens": 10**9}
    reply = Turn.new(role="assistant", parts=parts, author=TRAP, model=TRAP, usage=usage)
    thread.append(reply, Turn.new(TRAP.encode(), format=TRAP[:20], role="user"))
    fork = say(thread.fork(at=1), TRAP)

    def check():
        expect(page.locator("body")).to_contain_text(TRAP)
        strays = "body :is(script, style, iframe, base, img:not([src$='icon.svg'])), [onclick]"
        expect(page.locator(strays)).to_have_count(0)
        schemes = page.evaluate("[...document.links].map((link) => link.protocol)")
        assert set(schemes) <= {"http:", "https:"}

    for url in [
        viewer.url(tag=TRAP, cwd=TRAP),
        viewer.url(q="trapword " + TRAP),
        viewer.url("usage"),
        viewer.url("tree", id=TRAP),
        viewer.url("compare", left=TRAP, right=fork.id),
        viewer.url("turn", id=TRAP, seq=1),
        viewer.url(f"a/{artifact.short_code}"),
        viewer.url("thread", id=TRAP, at=1, mark=TRAP),
    ]:
        page.goto(url)
        check()
    with thread.draft(author=TRAP) as draft:
        draft.text(TRAP + MARKDOWN_TRAPS)
        expect(page.locator(".draft")).to_contain_text("alert(7)")
        check()
    assert page.title() == f"{TRAP} · threadd"
    assert {urlsplit(url).port for url in page.requests} == {viewer.port}


def test_it_follows_a_reply_from_its_first_word_to_its_deletion(page, viewer, viewed):
    thread = viewed.create()
    page.goto(viewer.url("thread", id=thread.id))
    expect(page.get_by_text("Nothing has been said")).to_be_visible()
    say(thread, "Tell me of tides")
    expect(page.locator("h1")).to_have_text("Tell me of tides")
    with thread.lock(), thread.draft(author="bot") as reply:
        reply.reasoning("Think of the moon")
        reply.text("The **moon")
        expect(page.locator("#heading .running")).to_be_visible()
        expect(page.locator(".draft .gist")).to_have_text("Think of the moon")
        reply.text("** pulls." + "\n\nAnd more." * 60)
        expect(page.locator(".draft strong")).to_have_text("moon")
        expect(page.locator(".draft p").last).to_be_in_viewport()
        thread.append(Turn.new(role="assistant", text="The moon pulls.", parts=[call("c")]))
        expect(page.locator(".draft")).to_have_count(0)
        expect(page.locator(".prose")).to_have_text(["Tell me of tides", "The moon pulls."])
        thread.append(Turn.new(role="tool", parts=[result("c", "High")], state_delta={"n": 1}))
        expect(page.locator(".call .answer")).to_contain_text("High")
        expect(page.locator("#state dd")).to_have_text("1")

    thread.append({"role": "assistant", "content": "The sun too."}, keep=1)
    expect(page.locator(".prose")).to_have_text(["Tell me of tides", "The sun too."])
    thread.truncate(keep=0)
    expect(page.locator(".turn")).to_have_count(0)
    thread.delete()
    expect(page.get_by_role("alert")).to_have_text("This thread has been deleted.")


def test_a_page_catches_up_after_the_viewer_was_away(page, daemon, db):
    thread, env = say(db.create(), "One", "Two"), {"THREADD_WEB_KEY": "the-same-key-both-times"}
    with viewing(daemon, db.namespace, env=env) as viewer, page.expect_response("**/live?*"):
        page.goto(viewer.url("thread", id=thread.id))
    thread.append({"role": "assistant", "content": "Three"}, keep=1)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    with viewing(daemon, db.namespace, "--port", viewer.port, env=env):
        expect(page.locator(".prose")).to_have_text(["One", "Three"])
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_long_thread_is_fetched_a_window_at_a_time(page, viewer, viewed):
    def fetched():
        return [url.rpartition("&")[2] for url in page.requests if "/turns?" in url]

    thread = numbered(viewed.create(), 5000)
    page.goto(viewer.url("thread", id=thread.id))
    expect(turn(page, 5000)).to_be_in_viewport()
    assert (shown(page), fetched()) == (list(range(5001 - WINDOW, 5001)), [])

    page.evaluate("scrollTo(0, 0)")
    expect(page.locator(".turn")).to_have_count(2 * WINDOW)
    expect(turn(page, 5001 - WINDOW)).to_be_in_viewport()
    assert fetched() == [f"last={5000 - WINDOW}"]

    # A reader who has scrolled up is left in place, and the address leads back there.
    say(thread, "Late")
    expect(page.locator("#facts")).to_contain_text("5,001")
    expect(page).to_have_url(re.compile("from=4[89]"))
    page.reload()
    expect(turn(page, 5001 - WINDOW)).to_be_in_viewport()

    page.keyboard.press("g")
    expect(turn(page, 1)).to_be_in_viewport()
    turn(page, WINDOW).scroll_into_view_if_needed()
    expect(page.locator(".turn")).to_have_count(2 * WINDOW)
    assert shown(page) == list(range(1, 2 * WINDOW + 1))

    page.keyboard.press("G")
    expect(turn(page, 5001)).to_be_in_viewport()
    numbered(thread, 1000)
    expect(turn(page, 6001)).to_be_in_viewport()
    assert shown(page) == list(range(6002 - WINDOW, 6002))
