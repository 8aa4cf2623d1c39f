"""In a browser: drafts, and whatever else changes a conversation while it is open."""

import shlex

import pytest
from playwright.sync_api import expect
from support.cli import Cli
from support.reading import LONG_SESSION, call, numbered, picture, result, settle, shown, turn
from support.web import say, viewing

from threadd import UNSET, Turn, v1


def test_a_draft_can_be_unfolded_and_selected_while_it_grows(page, viewer, viewed):
    thread = say(viewed.create(), "Tell me of tides")
    page.goto(viewer.url("thread", id=thread.id))
    with thread.draft() as reply:
        reply.reasoning("Think of the moon")
        reply.text("Gravity pulls")
        expect(page.locator(".draft")).to_contain_text("Gravity")
        page.locator(".draft summary").hover()
        page.mouse.down()
        reply.text(" the sea")
        expect(page.locator(".draft")).to_contain_text("the sea")
        page.mouse.up()
        expect(page.locator(".draft .inside")).to_be_visible()

        page.get_by_text("Gravity").dblclick(position={"x": 9, "y": 9})
        reply.text(" up." + "\n\nAnd more." * 60)
        expect(page.locator(".draft")).to_contain_text("And more")
        settle(page)
        assert page.evaluate("String(getSelection())") == "Gravity"
        expect(page.locator(".draft .inside")).to_be_in_viewport()


@pytest.mark.parametrize("author", ["ann", None])
def test_one_bots_reply_leaves_anothers_draft_whole(page, viewer, viewed, author):
    thread = say(viewed.create(), "Both of you, count")
    page.goto(viewer.url("thread", id=thread.id))
    drafts = page.locator(".draft .prose")
    with thread.draft(author="ann") as ann, thread.draft(author="bob") as bob:
        ann.text("One")
        bob.text("**Un")
        expect(drafts).to_have_text(["One", "**Un"])
        thread.append(Turn.new(role="assistant", text="One, two", author=author))
        expect(turn(page, 2)).to_be_visible()
        bob.text("**, deux")
        expect(drafts).to_have_text(["Un, deux"])
        thread.append(Turn.new(role="assistant", text="Un, deux, trois", author="bob"))
        expect(drafts).to_have_count(0)
        bob.text("Encore")
        expect(drafts).to_have_text(["Encore"])


def test_without_the_daemon_nothing_claims_to_be_writing(page, own_daemon):
    with own_daemon.connect() as db, viewing(own_daemon, db.namespace) as viewer:
        thread = say(db.create(), "Hello")
        page.goto(viewer.url("thread", id=thread.id))
        with thread.draft() as reply:
            reply.text("Half a")
            expect(page.get_by_text("writing", exact=True)).to_be_visible()
            own_daemon.stop()
            expect(page.get_by_role("alert")).to_contain_text("The daemon does not answer")
            expect(page.get_by_text("writing", exact=True)).to_be_hidden()
        own_daemon.start()
        say(thread, "Again")
        expect(page.locator(".turn")).to_contain_text(["Hello", "Again"])
        expect(page.locator(".draft")).to_have_count(0)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_new_thread_with_the_same_id_never_joins_an_open_page(page, viewer, viewed):
    thread = numbered(viewed.create(), 300, "Old")
    thread.append(Turn.new(role="user", parts=[v1.Part(image=picture())]))
    page.goto(viewer.url("thread", id=thread.id))
    address = page.locator(".picture").get_attribute("href")
    thread.delete()
    again = numbered(viewed.create(thread.id), 300, "New")
    again.append(Turn.new(role="user", parts=[v1.Part(image=picture())]))
    expect(page.get_by_role("alert")).to_have_text("This thread has been deleted.")
    with page.expect_response("**/turns?*"):
        page.evaluate("scrollTo(0, 0)")
    expect(page.get_by_role("alert")).to_contain_text("has been deleted")
    page.evaluate("new Promise((go) => requestAnimationFrame(go))")
    assert (shown(page)[0], viewer.get(address).status) == (202, 404)


def test_the_inbox_is_shown_until_it_is_accepted(page, viewer, viewed):
    thread = say(viewed.create(), "Hello")
    thread.enqueue(Turn.new(role="user", text="Are you __there__?", author="ann"))
    page.goto(viewer.url("thread", id=thread.id))
    expect(page.locator("#inbox .prose")).to_have_text(["Are you __there__?"])
    thread.enqueue(Turn.new(role="user", text="Look", parts=[v1.Part(image=picture())]))
    expect(page.locator("#inbox h2")).to_have_text("2 turns waiting in the inbox")
    expect(page.locator("#inbox .attachment")).to_have_text("image/png")
    thread.accept()
    expect(turn(page, 3)).to_contain_text("Look")
    expect(page.locator("#inbox")).to_have_count(0)


def test_annotations_and_redactions_appear_in_place(page, viewer, viewed):
    thread = say(viewed.create(), "My key is hunter2hunter2")
    thread.append(
        Turn.new(role="assistant", parts=[call("a")]),
        Turn.new(role="tool", parts=[result("a", "Accepted")]),
    )
    thread.annotate(2, "rating", 2**53 + 1)
    page.goto(viewer.url("thread", id=thread.id))
    notes = page.locator(".notes li:visible")
    expect(notes).to_have_text(["rating 9007199254740993"])
    page.locator(".call summary").click()
    thread.annotate(3, "verdict", {"safe": False})
    thread.annotate(2, "rating", UNSET)
    expect(notes).to_have_text(['verdict {"safe":false}'])
    expect(page.get_by_text("Accepted")).to_be_visible()

    thread.redact("hunter2hunter2")
    expect(turn(page, 1).locator(".notes")).to_have_text("Redacted")
    expect(page.locator("#facts")).to_contain_text("Redacted")
    assert "hunter2" not in page.content()


def test_replaced_turns_lead_to_what_replaces_them(page, viewer, viewed):
    thread = numbered(viewed.create(), 400)
    page.goto(viewer.url("thread", id=thread.id, at=2))
    expect(turn(page, 2)).to_be_in_viewport()
    thread.append(Turn.new(role="user", text="In short", replaces=(2, 3)))
    expect(page.locator(".replaced .prose")).to_have_text(["Line 2", "Line 3"])
    turn(page, 2).get_by_role("link", name="replaced by turn 401").click()
    page.get_by_role("link", name="turns 2–3").click()
    expect(turn(page, 2)).to_be_in_viewport()
    thread.truncate(keep=400)
    expect(page.locator(".replaced")).to_have_count(0)


@pytest.mark.usefixtures("real_files")
def test_the_command_that_it_offers_resumes_the_thread(page, daemon, viewer, viewed, tmp_path):
    folders = {"HOME": str(tmp_path), "CLAUDE_CONFIG_DIR": str(tmp_path)}
    for id in (LONG_SESSION, say(viewed.create("-odd $(id)"), "Hello", "Hi").id):
        page.goto(viewer.url("thread", id=id))
        program, *arguments = shlex.split(page.locator("#resume code").inner_text())
        printed = Cli(daemon.home)(*arguments, "--print", "--cwd", tmp_path, env=folders).out
        assert program == "threadd"
        assert "claude --resume" in printed
