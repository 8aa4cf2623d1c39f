"""What holds for every view: it is accessible, fits a phone, and works in Firefox too."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait
from support.reading import call, picture, result
from support.web import say, viewing

from threadd import Turn, v1

CODING = "258c7280-ae70-4798-800f-63464d01a85d"
TOOLS = Path(__file__).parents[3] / ".tools"
AXE = TOOLS / "axe" / "node_modules" / "axe-core" / "axe.min.js"
GECKODRIVER = TOOLS / "geckodriver" / "bin" / "geckodriver"
COLOUR_RULES = ["color-contrast", "link-in-text-block"]
# With names unresolved, none of Firefox's own services can reach the network.
OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
}
# The address of each view, in each of its looks.
VIEWS = {
    "list": "?tag=wide",
    "paged list": "?app=bush&skip=100",
    "hits": "?q=tern",
    "hits in a thread": "?q=tern&in=varied",
    "passages": "?q=which+zebra+is+a+tern%3F&tag=wide",
    "no hits": "?q=zzzzqq",
    "usage": "usage",
    "no usage": "usage?until=1990-01-01",
    "tree": "tree?id=varied-fork",
    "paged tree": "tree?id=bush-100",
    "no forks": "tree?id=varied-subagent",
    "comparison": "compare?left=varied&right=varied-fork",
    "conversation": "thread?id=varied&at=2&q=tern&events=1",
    "plain conversation": "thread?id=varied&plain=1",
    "empty conversation": "thread?id=varied-subagent&at=9",
    "turn": "turn?id=varied&seq=3",
    "problem": "thread?id=absent",
}
ANSWER = f"""\
# A tern
See [a link](https://a.invalid), and `code`.

> Quoted

```python
@cache
def tern(wings=2):  # why
    return "{"y" * 300}"
```

| Bird | {"Wings" * 40} |
|---|--:|
| Tern | 2 |
"""


@pytest.fixture(scope="module")
def views(viewer, viewed):
    """Fills the views with every kind of content, much of it too wide."""
    fields = {"tags": ["codex", "wide"], "user": "ann", "cwd": "/srv/wide", "summary": "s" * 300}
    thread = viewed.create("varied", title="w" * 300, state={"a": 1}, metadata={"k": "v"}, **fields)
    say(thread, "x" * 300, ANSWER)
    usage = {"input_tokens": 5, "context_window": 5, "max_context_window": 9}
    thought = v1.Part(reasoning={"text": "Hm"})
    thread.append(
        Turn.new(role="assistant", parts=[thought, call("a"), call("b")], model="m", usage=usage),
        Turn.new(role="tool", parts=[result("a", json.dumps({"bird": "z" * 300, "n": [1, None]}))]),
        Turn.new(role="tool", parts=[result("b", "No such bird", is_error=True)]),
        Turn.new(role="user", parts=[v1.Part(image=picture())], author="ann"),
        Turn.new(role="system", text="Be brief"),
        Turn.new(role="event", text="Compacted", state_delta={"a": 2}),
        Turn.new(role="user", text="In short", replaces=(1, 2)),
    )
    thread.annotate(2, "rating", 5)
    thread.put_artifact(b"tern", name="birds.txt")
    thread.enqueue(Turn.new(role="user", text="Are you there?"))
    say(thread.fork(at=1, id="varied-fork"), "z" * 300)
    viewed.create("varied-subagent", metadata={"parent_thread": "varied"}, **fields)
    say(viewed.create("bush", app="bush"), "Begin")
    viewed.batch(v1.CreateForkRequest(source_id="bush", id=f"bush-{n}") for n in range(101))
    with thread.lock(), thread.draft() as draft:
        draft.text("Still writing")
        yield {name: viewer.link + address for name, address in VIEWS.items()}


@pytest.fixture
def check_accessibility(page):
    """Runs axe-core, with all its default rules, on the page with its folds open."""
    if not AXE.exists():
        pytest.skip("axe-core is not installed; .ci/run installs it")

    def check():
        page.evaluate(AXE.read_text())
        page.evaluate("for (const fold of document.querySelectorAll('details')) fold.open = true")
        found = []
        # Only the colours differ in the dark.
        for scheme, only in [("light", {}), ("dark", {"runOnly": COLOUR_RULES})]:
            page.emulate_media(color_scheme=scheme)
            options = {"resultTypes": ["violations"], "preload": False, **only}
            report = page.evaluate("options => axe.run(options)", options)
            assert report["passes"]
            found += [
                f"{scheme}, {rule['id']}: {node['html'][:200]}: {node['failureSummary']}"
                for rule in report["violations"]
                for node in rule["nodes"][:3]
            ]
        assert not found, "\n".join(found)

    return check


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_is_accessible_in_light_and_dark(page, views, view, check_accessibility):
    page.goto(views[view])
    check_accessibility()


def test_an_empty_store_and_the_keys_are_accessible(page, daemon, db, check_accessibility):
    with viewing(daemon, db.namespace) as empty:
        page.goto(empty.link)
        page.keyboard.press("?")
        expect(page.locator("#keys")).to_be_visible()
        check_accessibility()


def test_no_field_hides_a_property_of_its_form(page, views):
    hidden = """[...document.querySelectorAll("form :is([name], [id])")]
        .flatMap((field) => [field.name, field.id])
        .filter((name) => name in HTMLFormElement.prototype)"""
    for name, url in views.items():
        page.goto(url)
        assert page.evaluate(hidden) == [], name


@pytest.mark.usefixtures("real_files")
def test_every_view_fits_a_phone_and_turns_dark(page, views, viewer):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for name, url in (views | {"real": viewer.url("thread", id=CODING)}).items():
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, name
        expect(page.locator("body")).to_have_css("background-color", "rgb(22, 24, 26)")
    expect(page.locator("#usage")).to_be_hidden()
    page.get_by_role("button", name="Details").click()
    expect(page.locator("#usage")).to_contain_text("38,899")


def test_a_long_sum_stays_whole_on_one_line(page, daemon, db):
    usage = {"output_tokens": 1_234_567_890}
    db.create().append(*(Turn.new(role="assistant", model=m, usage=usage) for m in ("gpt-4o", "m")))
    fits = "b => b.offsetHeight < 40 && b.scrollWidth <= b.clientWidth"
    with viewing(daemon, db.namespace) as viewer:
        page.goto(viewer.url("usage"))
    for width in (360, 720):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.locator(".measures b", has_text="~12,345.68+?").evaluate(fits), width


@pytest.fixture
def firefox():
    """The stock Firefox, which Playwright cannot drive. A script's error fails the test."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not (program and GECKODRIVER.exists()):
        pytest.skip("Firefox or geckodriver is not installed; .ci/run installs them")
    options, faults = webdriver.FirefoxOptions(), []
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("--headless")
    options.preferences.update(OFFLINE)
    with webdriver.Firefox(options, webdriver.FirefoxService(str(GECKODRIVER))) as driver:
        driver.script.add_javascript_error_handler(lambda error: faults.append(error.text))
        yield driver
    assert faults == []


def test_the_views_work_in_firefox(firefox, views, viewer, viewed):
    in_view = """return [...document.querySelectorAll(arguments[0])].find((element) => {
        const { top, bottom } = element.getBoundingClientRect();
        return bottom > 0 && top < innerHeight && element.textContent.includes(arguments[1]);
    })"""

    def seen(selector, text=""):
        wait = WebDriverWait(firefox, timeout=30, poll_frequency=0.1)
        return wait.until(lambda _: firefox.execute_script(in_view, selector, text), selector)

    for name, url in views.items():
        firefox.get(url)
        assert seen("main").text, name
        assert seen("body").value_of_css_property("background-color") == "rgb(252, 251, 249)"

    firefox.get(viewer.link)
    thread = say(viewed.create(title="Seen in Firefox"), "A fulmar glides", *["Yes"] * 60)
    seen(".row", "Seen in Firefox")
    firefox.find_element(By.ID, "q").send_keys("fulmar")
    seen(".match", "fulmar glides")
    firefox.get(seen(".match").get_attribute("href"))
    seen(".target mark", "fulmar")

    firefox.get(viewer.url("thread", id=thread.id))
    say(thread, "It landed")
    seen(".turn", "It landed")

    firefox.get(views["usage"])
    seen(".column[href] .hover").click()
    seen("[name=until]:not([value=''])")
