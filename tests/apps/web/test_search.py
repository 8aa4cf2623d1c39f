"""In a browser: search, which must answer as the command line does."""

import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect
from support.cli import Cli
from support.importing import run_import
from support.web import say, viewing

from threadd.apps.web import search

CODING = "258c7280-ae70-4798-800f-63464d01a85d"


def linked(links):
    """The query parameters of each link."""
    addresses = links.evaluate_all("links => links.map(link => link.href)")
    return [dict(parse_qsl(urlsplit(address).query)) for address in addresses]


def test_the_pages_give_the_command_lines_threads_in_its_order(page, daemon, db, shared_data):
    run_import(db, shared_data / "openai-chat", shared_data / "codex")
    say(db.create(), "Start afresh with rm -rf build")
    with viewing(daemon, db.namespace) as viewer:
        for query in ["mkdir -p myapp", "rm -rf build", "I want to change my flight", "baggage"]:
            hits = Cli(daemon.home, db.namespace)("search", "--json", "--limit", 0, "--", query)
            expected, shown = [hit["thread"]["id"] for hit in hits.objects], []
            assert expected
            page.goto(viewer.url(q=query))
            for skip in range(0, len(expected), 20):
                if skip:
                    page.locator("[rel=next]").click()
                    expect(page.locator(".pager")).to_contain_text(f"Page {skip // 20 + 1}")
                shown += [link["id"] for link in linked(page.locator(".hit .title"))]
            assert shown == expected, query
            expect(page.locator("[rel=next]")).to_have_count(0)
            page.goto(viewer.url(q=query, skip=20))
            assert [link["id"] for link in linked(page.locator(".hit .title"))] == expected[20:40]


@pytest.mark.parametrize("write", ["a hit goes", "a hit rises", "a hit falls"])
def test_a_write_between_two_pages_repeats_and_skips_no_thread(page, viewer, viewed, write):
    def shown():
        return [link["id"] for link in linked(page.locator(".hit .title"))]

    ids = {say(viewed.create(app=write, title="Skua skua"), "skua").id for _ in range(25)}
    page.goto(viewer.url(q="skua", app=write))
    first = shown()
    rest = ids.difference(first)
    if write == "a hit goes":
        viewed.thread(first[0]).delete()
    elif write == "a hit rises":
        viewed.thread(min(rest)).update(title="Skua skua skua")
    else:
        viewed.thread(first[0]).update(title="Gull")
    page.locator("[rel=next]").click()
    expect(page.get_by_role("status")).to_contain_text("Threads 21–25")
    assert set(shown()) == rest
    page.locator("[rel=prev]").click()
    expect(page.get_by_role("status")).to_contain_text("Threads 1–20")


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


def test_a_title_opens_at_the_best_match_or_else_at_the_start(page, viewer, viewed):
    said = say(viewed.create(title="Birds"), "Hello", "A kittiwake nests here", *["Yes"] * 60)
    named = say(viewed.create(title="A kittiwake nests"), *["Yes"] * 60)
    page.goto(viewer.url(q="kittiwake nest"))
    assert linked(page.locator(".hit .title")) == [
        {"id": named.id, "from": "1", "q": "kittiwake nest"},
        {"id": said.id, "at": "2", "q": "kittiwake nest"},
    ]
    page.get_by_role("link", name="Birds").click()
    expect(page.locator(".target")).to_contain_text("A kittiwake nests here")
    expect(page.locator(".target")).to_be_in_viewport()


def test_a_word_is_completed_only_if_nothing_matches_and_on_every_page(page, viewer, viewed):
    for _ in range(21):
        say(viewed.create(), "Guillemots dive")
    page.goto(viewer.url(q="guille"))
    expect(page.get_by_role("status")).to_contain_text("for guille*, as nothing matches")
    page.locator("[rel=next]").click()
    expect(page.get_by_role("status")).to_contain_text("Threads 21–21")

    exact = say(viewed.create(), "Ask Guille")
    page.goto(viewer.url(q="guille"))
    assert [link["id"] for link in linked(page.locator(".hit .title"))] == [exact.id]


@pytest.mark.parametrize(
    ("typed", "query"),
    [
        ("move fli", "move fli*"),
        ("move flight ", None),
        ("move -hot", None),
        ('"seat up', None),
        ("hotel OR", None),
        ("reserv*", None),
    ],
)
def test_only_a_plain_last_word_is_taken_as_unfinished(typed, query):
    assert search.completed(typed) == query


def test_where_nothing_has_every_word_recall_gives_passages(page, viewer, viewed):
    thread = say(viewed.create(app="recalled"), "Hello", "Hi", "Fix the puffin migration", "Done")
    say(viewed.create(app="other"), "Fix the puffin migration")
    question = "that session where I fixed the puffin migration"
    page.goto(viewer.url(q=question, app="recalled"))
    expect(page.get_by_role("status")).to_contain_text("Nothing has every word")
    expect(page.locator(".match")).to_contain_text(["Hi", "Fix the puffin migration", "Done"])
    assert linked(page.locator(".hit .title")) == [{"id": thread.id, "at": "3", "q": question}]


def test_the_turns_that_match_in_one_thread_are_counted_truly(page, viewer, viewed):
    thread = say(viewed.create(), *["razorbill"] * 293)
    page.goto(viewer.url(q="razorbill", **{"in": thread.id}))
    expect(page.get_by_role("status")).to_have_text("293 turns")
    say(thread, *["razorbill"] * 800)
    page.reload()
    expect(page.get_by_role("status")).to_have_text("The best 1,000 turns")
