"""In a browser: the list of threads, and its filters."""

import re
from datetime import datetime

import pytest
from playwright.sync_api import expect
from support.web import say, viewing

from threadd import v1


@pytest.fixture
def own_viewer(daemon, db):
    with viewing(daemon, db.namespace) as running:
        yield running


def test_filters_and_order_are_in_the_address(page, viewer, viewed):
    def make(title, day, **fields):
        when = datetime(2020, 5, day, 23, 30)
        viewed.create(f"filters-{day}", title=title, app="filters", created_at=when, **fields)

    make("First", 1, provider="p", tags=["a", "b"], cwd="/srv/one")
    make("Second", 2, user="ann", tags=["a"], metadata={"k": "x=y"})
    make("Third", 3, archived=True, summary="about herons")
    titles = page.locator(".row .title")
    page.goto(viewer.url(app="filters"))
    expect(titles).to_have_text(["Third", "Second", "First"])
    page.get_by_label("Order").select_option("Oldest")
    page.get_by_label("Tag").select_option("a")
    expect(titles).to_have_text(["First", "Second"])
    page.reload()
    expect(titles).to_have_text(["First", "Second"])

    for parameters, expected in [
        ({"provider": "p"}, ["First"]),
        ({"cwd": "/srv/one"}, ["First"]),
        ({"cwd_contains": "ONE"}, ["First"]),
        ({"tag": ["a", "b"]}, ["First"]),
        ({"user": "ann"}, ["Second"]),
        ({"meta": "k=x=y"}, ["Second"]),
        ({"contains": "heron"}, ["Third"]),
        ({"contains": "filters-", "cwd_contains": "srv"}, ["First"]),
        ({"contains": "heron", "cwd_contains": "srv"}, []),
        ({"archived": "no"}, ["Second", "First"]),
        ({"since": "2020-05-02", "until": "2020-05-02"}, ["Second"]),
        ({"created_since": "2020-05-02", "created_until": "2020-05-03"}, ["Third", "Second"]),
        ({"skip": 2}, ["First"]),
    ]:
        results = viewer.get("results", app="filters", **parameters).text
        assert re.findall(r">(First|Second|Third)<", results) == expected, parameters


def test_a_directory_or_a_tag_narrows_what_is_shown(page, viewer, viewed):
    for title, app, cwd, tags, text in [
        ("Wanted", "narrow", "/srv/pier", ["x", "y"], "cormorant"),
        ("Other tag", "narrow", "/srv/pier", ["x"], "cormorant"),
        ("Other place", "narrow", "/srv/quay", ["x", "y"], "cormorant"),
        ("Other app", "wide", "/srv/pier", ["x", "y"], "cormorant"),
        ("Other words", "narrow", "/srv/pier", ["x", "y"], "shag"),
    ]:
        say(viewed.create(title=title, app=app, cwd=cwd, tags=tags), text)
    page.goto(viewer.url(q="cormorant", app="narrow", tag="x"))
    page.get_by_role("link", name="pier").first.click()
    expect(page.locator(".hit")).to_have_count(2)
    page.get_by_role("link", name="y", exact=True).click()
    expect(page.locator(".hit .title")).to_have_text(["Wanted"])
    expect(page).to_have_url(
        viewer.url(q="cormorant", app="narrow", tag=["x", "y"], cwd="/srv/pier")
    )
    page.get_by_role("link", name="Clear filters").click()
    expect(page.locator(".hit")).to_have_count(4)


def test_the_tools_tags_and_users_that_exist_are_offered(page, own_viewer, db):
    db.create(title="Ann's", user="ann", tags=["codex", "bug"])
    db.create(title="Bo's", user="bo", tags=["claude-code", "bug"])
    titles = page.locator(".row .title")
    page.goto(own_viewer.url(tag="bug"))
    expect(page.get_by_label("Tool").locator("option")).to_have_text(
        ["Any", "claude-code", "codex"]
    )
    expect(page.get_by_label("Tag").first.locator("option")).to_have_text(["Any", "bug"])
    expect(page.get_by_label("User").locator("option")).to_have_text(["Any", "ann", "bo"])
    page.get_by_label("Tool").select_option("codex")
    expect(titles).to_have_text(["Ann's"])
    expect(page).to_have_url(own_viewer.url(tag=["codex", "bug"]))

    page.goto(own_viewer.url(user="gone"))
    expect(page.get_by_label("User")).to_have_value("gone")

    db.batch(v1.CreateRequest(fields={"user": f"user-{n}"}) for n in range(200))
    page.reload()
    page.get_by_label("User").fill("bo")
    expect(titles).to_have_text(["Bo's"])


def test_each_page_says_which_it_is(page, viewer, viewed):
    viewed.batch(v1.CreateRequest(fields={"app": "paged", "title": str(n)}) for n in range(101))
    shown = []
    page.goto(viewer.url(app="paged"))
    for number in (1, 2, 3):
        expect(page.get_by_role("status")).to_contain_text(f"101 threads · Page {number} of 3")
        shown += page.locator(".row .title").all_text_contents()
        if number < 3:
            page.locator("[rel=next]").click()
    assert sorted(map(int, shown)) == list(range(101))
    page.goto(viewer.url(app="paged", skip=5000))
    expect(page.locator(".pager")).to_contain_text("Page 3 of 3")


def test_subagents_are_under_their_parent_unless_it_is_filtered_out(page, viewer, viewed):
    def make(title, parent=None, **fields):
        metadata = {"parent_thread": parent.id} if parent else {}
        return viewed.create(title=title, app="nested", metadata=metadata, **fields)

    child = make("Child", make("Parent"), tags=["deep"])
    make("Grandchild", child, tags=["deep"])
    make("Alone")
    visible = page.locator(".row .title:visible")
    page.goto(viewer.url(app="nested"))
    expect(page.get_by_role("status")).to_contain_text("2 threads and 2 subagents")
    expect(visible).to_have_text(["Alone", "Parent"])
    page.locator("summary", has_text="2 subagents").click()
    expect(visible).to_have_text(["Alone", "Parent", "Grandchild", "Child"])

    page.goto(viewer.url(app="nested", tag="deep"))
    expect(visible).to_have_text(["Child"])
    page.get_by_role("link", name="subagent", exact=True).click()
    expect(page.locator("h1")).to_have_text("Parent")


def test_the_list_follows_the_store_and_keeps_the_focus_and_the_folds(page, own_viewer, db):
    visible = page.locator(".row .title:visible")
    page.goto(own_viewer.link)
    expect(page.locator("main")).to_contain_text("threadd import")
    parent = db.create(title="Parent")
    expect(visible).to_have_text(["Parent"])

    child = db.create(title="Child", metadata={"parent_thread": parent.id})
    page.locator("summary", has_text="1 subagent").click()
    page.get_by_role("link", name="Child").focus()
    other = db.create(title="Other", user="ann")
    expect(visible).to_have_text(["Other", "Parent", "Child"])
    with child.lock():
        expect(page.locator(".subagents summary")).to_have_text("1 subagent 1 running")
    say(parent, "Hello")
    expect(visible).to_have_text(["Parent", "Child", "Other"])
    expect(page.get_by_role("link", name="Child")).to_be_focused()

    page.get_by_label("Order").select_option("Newest")
    expect(visible).to_have_text(["Other", "Parent"])
    other.delete()
    expect(visible).to_have_text(["Parent"])


def test_the_list_catches_up_after_a_restart_and_says_when_it_cannot(page, own_daemon):
    titles = page.locator(".row .title")
    with own_daemon.connect() as db:
        db.create(title="Before")
        with viewing(own_daemon, db.namespace) as viewer:
            page.goto(viewer.link)
            own_daemon.restart()
            db.create(title="After")
            expect(titles).to_have_text(["After", "Before"])
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_a_cursor_that_the_store_does_not_know_counts_as_a_change(viewer):
    assert viewer.get("changed", cursor="of another store").status == 200
