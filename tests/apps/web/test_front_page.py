"""In a browser: the list, search, forks and usage."""

import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect
from support.web import say, viewing

from threadd import Turn

CODING = "258c7280-ae70-4798-800f-63464d01a85d"


@pytest.mark.usefixtures("real_files")
def test_search_as_you_type_leads_to_the_marked_turn(page, viewer, viewed):
    page.goto(viewer.url("usage"))
    page.keyboard.press("/")
    expect(page.locator("#q")).to_be_focused()
    page.keyboard.type("发票")
    expect(page.locator(".hit")).to_have_count(2)

    page.locator("#q").fill("")
    page.keyboard.type("did you pus")
    expect(page.locator(".match").first.locator("mark")).to_have_text(["did", "you", "push"])
    expect(page).to_have_url(viewer.url(q="did you pus"))
    page.keyboard.press("Enter")
    expect(page.locator(".match").first).to_be_focused()
    page.keyboard.press("Enter")
    target = page.locator(".target")
    expect(target.locator("mark")).to_have_text(["did", "you", "push"])
    expect(target).to_be_in_viewport()
    [turn] = viewed.thread(CODING).turns(end=int(target.get_attribute("data-seq")), last=1)
    assert turn.text == "did you push?"

    page.go_back()
    expect(page.locator("#q")).to_have_value("did you pus")


@pytest.mark.usefixtures("real_files")
def test_a_match_in_a_tools_answer_is_unfolded(page, viewer):
    page.goto(viewer.url(q="annotation_message_refs", role="tool", **{"in": CODING}))
    page.locator(".match").first.click()
    found = page.locator(".call[open] .answer.target mark").first
    expect(found).to_be_in_viewport()
    expect(found).to_have_text(re.compile("annotation", re.IGNORECASE))


def test_filters_and_order_are_in_the_address(page, viewer, viewed):
    def make(title, day, **fields):
        when = datetime(2020, 5, day, 23, 30)
        viewed.create(title=title, app="filters", created_at=when, **fields)

    make("First", 1, provider="p", tags=["a", "b"], cwd="/srv/one")
    make("Second", 2, user="ann", tags=["a"], metadata={"k": "x=y"})
    make("Third", 3, archived=True, summary="about herons")
    titles = page.locator(".row .title")
    page.goto(viewer.url(app="filters"))
    expect(titles).to_have_text(["Third", "Second", "First"])
    page.get_by_label("Order").select_option("Oldest")
    page.get_by_label("Tag").fill("a")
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
        ({"archived": "no"}, ["Second", "First"]),
        ({"since": "2020-05-02", "until": "2020-05-02"}, ["Second"]),
        ({"created_since": "2020-05-02", "created_until": "2020-05-03"}, ["Third", "Second"]),
        ({"skip": 2}, ["First"]),
    ]:
        results = viewer.get("results", app="filters", **parameters).text
        assert re.findall(r">(First|Second|Third)<", results) == expected, parameters


@pytest.mark.usefixtures("real_files")
def test_the_tree_draws_an_imported_family_and_compares_two_branches(page, viewer, viewed):
    fork = next(info for info in viewed.list(provider="openai") if info.lineage)
    family = viewed.thread(fork.id).tree().all()
    page.goto(viewer.url("thread", id=fork.id))
    page.keyboard.press("b")
    expect(page.locator(".tree li")).to_have_count(3)
    expect(page.locator(".drawing .branch")).to_have_count(3)
    expect(page.locator(".tree [aria-current]")).to_contain_text(fork.id)
    expect(page.locator(".joint + text")).to_have_text([str(r.lineage.at) for r in family[1:]])

    page.get_by_role("button", name="Compare A and B").click()
    expect(page.locator(".shared .tally")).to_contain_text(f"{fork.lineage.at} shared turn")
    sides = page.locator(".side")
    for n, id in enumerate([fork.id, fork.lineage.source_id]):
        own = viewed.thread(id).turns(start=fork.lineage.at + 1)
        seqs = [str(turn.seq) for turn in own if turn.role != "event"]
        expect(sides.nth(n).locator(".seq")).to_have_text(seqs)
    left, right = (sides.nth(n).bounding_box() for n in (0, 1))
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] <= right["x"]


def test_a_deleted_thread_stays_in_the_tree(page, viewer, viewed):
    root = say(viewed.create(), "Plan a trip", "Where to?")
    fork = say(root.fork(), "To Oslo")
    root.delete()
    page.goto(viewer.url("tree", id=fork.id))
    expect(page.locator(".tree .title")).to_have_text(["Deleted", "To Oslo"])


def test_an_empty_store_then_its_usage_over_time(page, daemon, db):
    with viewing(daemon, db.namespace) as viewer:
        page.goto(viewer.link)
        expect(page.locator("main")).to_contain_text("threadd import")
        page.keyboard.press("u")
        expect(page.locator("main")).to_contain_text("Nothing is recorded")

        thread = db.create(title="Spender")
        for day, model, tokens in [(1, "large", 300), (1, "small", 100), (9, "large", 200)]:
            usage = {"output_tokens": tokens, "input_tokens": 7, "output_cost": tokens / 100}
            when = datetime(2020, 5, day, 12)
            thread.append(Turn.new(role="assistant", model=model, usage=usage, created_at=when))
        thread.fork()
        page.reload()
        page.get_by_role("link", name="Output 600").click()
        days = ["1 May: 400", *(f"{day} May: 0" for day in range(2, 9)), "9 May: 200"]
        expect(page.locator(".column title")).to_have_text(days)
        heights = [bar.bounding_box()["height"] for bar in page.locator("rect[class^=col]").all()]
        assert [round(100 * height / heights[1]) for height in heights] == [300, 100, 200]
        large = page.locator("#models tbody tr").first.locator("> *")
        expect(large).to_have_text(["large", "514", "14", "500", "0", "0", "5.00"])

        lately = datetime.now() - timedelta(3)
        thread.append(Turn.new(role="assistant", usage={"output_tokens": 5}, created_at=lately))
        page.get_by_role("link", name="7 days").click()
        expect(page.locator("#busiest tbody tr > *")).to_have_text(["Spender", "5"])


@pytest.mark.usefixtures("real_files")
def test_every_view_fits_a_phone_and_turns_dark(page, viewer, viewed):
    thread = say(viewed.create(title="w" * 300), "x" * 300, f"```\n{'y' * 300}\n```")
    fork = say(thread.fork(at=1), "z" * 300)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for url in [
        viewer.url(archived="no"),
        viewer.url(q="annotation"),
        viewer.url("usage"),
        viewer.url("tree", id=fork.id),
        viewer.url("compare", left=thread.id, right=fork.id),
        viewer.url("turn", id=thread.id, seq=2),
        viewer.url("thread", id=CODING),
    ]:
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, url
        expect(page.locator("body")).to_have_css("background-color", "rgb(22, 24, 26)")
    expect(page.locator("#usage")).to_be_hidden()
    page.get_by_role("button", name="Details").click()
    expect(page.locator("#usage")).to_contain_text("38,899")
