"""In a browser: the text that a reader sees is the text that is stored."""

import json
import re
import uuid

import pytest
from playwright.sync_api import expect
from support.importing import SAMPLE, run_import
from support.reading import call, load_all, picture, result, turn
from support.web import viewing

from threadd import Turn, v1
from threadd.formats.messages import speakers

# Whoever wrote one of these, it must be on the page just so.
AWKWARD = [
    "Edit pkg/__init__.py and __main__, not _private_",
    "rm build/*.o src/*.tmp",
    "ls *.o lib/**/a.c and src/**/b.c, or find -name '*test*'",
    "Run the *test* files, then ls *a b*",
    "(a + b)**(2) + c[0]**(3)",
    ">>> 1 + 1",
    ">= 3.11\n>out.txt",
    "SELECT count(*), a*b, c*d, count(*) gives 2**3 + 4**5",
    r"C:\Users\me\.config and \\server\share\_old\*.txt",
    r"Match \(x\) with ^\[\d+\]\.$",
    "make \\\nall",
    "Write &amp; or &#65; for <b>it</b> <!-- kept -->",
    "2. two\n5. five\n9. nine",
    "007) Bond",
    "+ added\n- removed",
    "See https://example.invalid/a%20b/__init__.py and https://xn--caf-dma.invalid",
    "[1]: https://example.invalid/note",
    "[a](src/a.py)",
    "| a | b |\n|---|---|\n| 1 | 2 | ✅ |",
    "> " * 50 + "deep",
]
# What the assistant's Markdown becomes, with a space for each run of white space.
RENDERED = {
    "| Run | Does |\n|---|---|\n| `ls | wc` | counts |": "Run Does ls | wc counts",
    "**Bold**: *so*, (**this**), 这是**重点**。": "Bold: *so*, (this), 这是重点。",
    "> Quoted\n>\n> > twice\n>>> 1": "Quoted twice >>> 1",
    '[](https://example.invalid/) [b](https://example.invalid/ "Title")': (
        "https://example.invalid/ b “Title”"
    ),
    "```py title=a.py\nx = `a|b`\n```": "py title=a.py x = `a|b`",
    "```pycon\n>>> 1\n1": "pycon >>> 1 1",
    "a\0b\x1b[1mc\x07": "a␀bc␇",
}
# Tools write these. Each is on the page just so, white space included.
EXACT = [
    "# not a heading\n\n    indented\ttabbed  twice\n**stars** `ticks`",
    "\n\nafter two empty lines",
    '{"a": 1, "a": 2}',
    '{\n    "four": [1,2]\n}',
    "[1e3, -0, 0.0000001, 1.10]",
]
_COLOUR_CODE = re.compile("\x1b\\[[0-9;]*m")
# What may vanish from the assistant's text: its Markdown, but nothing from within a word.
_MARKDOWN = re.compile(
    r"\s|`|\]\(|(?<!\S)\* |(?<![\w/])\*\*+|\*\*+(?![\w/]|\.\w)|\*\*(?=[^\x00-\x7f])|\|"
)
_VISIBLE = """() => {
  for (const gist of document.querySelectorAll(".gist")) gist.remove();
  for (const link of document.querySelectorAll(".prose a")) {
    if (link.textContent !== link.getAttribute("href")) link.after(` ${decodeURI(link.href)} `);
  }
  const texts = {};
  // What was moved into another turn is read first, and then taken out of that.
  for (const selector of [".turn [data-seq]", ".turn"]) {
    const pieces = document.querySelectorAll(selector);
    for (const { dataset, innerText } of pieces) {
      texts[dataset.seq] = `${texts[dataset.seq] ?? ""}\\n${innerText}`;
    }
    for (const piece of pieces) piece.remove();
  }
  return texts;
}"""


def visible(page, viewer, thread, **options):
    """By seq, the text of each turn that a reader sees who unfolds all and scrolls through."""
    page.goto(viewer.url("thread", id=thread.id, **{"from": 1}, **options))
    load_all(page, "later")
    page.keyboard.press("o")
    return {int(seq): text for seq, text in page.evaluate(_VISIBLE).items()}


def flowed(text):
    return " ".join(text.split())


def is_kept(stored, seen):
    """Whether the text is there. JSON may be laid out, and have its escapes decoded."""
    stored = _COLOUR_CODE.sub("", stored).replace("\r\n", "\n").replace("\0", "␀")
    if stored.rstrip("\n") in seen:
        return True
    try:
        value = json.loads(stored)
    except ValueError:
        return False
    return "".join(json.dumps(value, ensure_ascii=False).split()) in "".join(seen.split())


def keeps_words(markdown, seen):
    place = 0
    for word in _MARKDOWN.split(markdown):
        if (place := seen.find(word.strip("#>-=:[]()<!\"'.,;"), place)) < 0:
            return False
    return True


def texts_of(part):
    if part.HasField("tool_call"):
        arguments = part.tool_call.arguments
        named = json.loads(arguments) if arguments.startswith("{") else {"": arguments}
        values = (v if isinstance(v, str) else json.dumps(v) for v in named.values())
        return [part.tool_call.name, *named, *values]
    answer = part.tool_result.text or part.tool_result.structured
    return [part.text, part.reasoning.text, answer, part.data.value]


def changed(page, viewer, thread):
    """Each stored text that the page does not show, with its place."""
    seen = visible(page, viewer, thread)
    for stored in thread.turns():
        if stored.role == "event" and not stored.text:
            continue
        text = seen.get(stored.seq, "")
        if "more characters" in text:
            page.goto(viewer.url("turn", id=thread.id, seq=stored.seq))
            text = page.evaluate(_VISIBLE)[str(stored.seq)]
        for speaker, part in speakers.attributed(stored.role, stored.parts):
            is_markdown = speaker == "assistant" and (part.text or part.reasoning.text)
            check = keeps_words if is_markdown else is_kept
            for written in texts_of(part):
                if not check(written, text):
                    yield thread.id, stored.seq, written, text


@pytest.fixture(scope="module")
def library(daemon):
    """A client and a viewer of a namespace in which many threads disturb no other test."""
    with daemon.connect(namespace=uuid.uuid4().hex) as db, viewing(daemon, db.namespace) as viewer:
        yield db, viewer


def imported(db, *paths):
    before = {info.id for info in db.list()}
    run_import(db, *paths)
    return [db.thread(info.id) for info in db.list() if info.id not in before]


def assert_shown_as_stored(page, viewer, threads):
    assert threads
    assert [fault for thread in threads for fault in changed(page, viewer, thread)] == []


@pytest.mark.parametrize("folder", ["cases", "chatgpt", "claude-code", "codex", "reports", "tools"])
def test_every_shared_conversation_is_shown_as_stored(page, library, shared_data, folder):
    db, viewer = library
    assert_shown_as_stored(page, viewer, imported(db, shared_data / folder))


@pytest.mark.parametrize(
    ("folder", "count"), [("openai-chat", 200), ("sharegpt", 60), ("recall", 136)]
)
def test_every_shared_collection_is_shown_as_stored(page, library, shared_data, folder, count):
    db, viewer = library
    if folder == "recall":
        files = (json.loads(path.read_bytes()) for path in shared_data.glob("recall/*.json"))
        chats = [chat["messages"] for file in files for chat in file["threads"]]
    else:
        chats = [thread.turns().all() for thread in imported(db, shared_data / folder)]
    assert len(chats) == count
    # A page takes long to open, so these short conversations are read 20 to a thread.
    threads = [db.create() for _ in chats[::20]]
    for number, turns in enumerate(chats):
        threads[number // 20].append(*turns)
    assert_shown_as_stored(page, viewer, threads)


def test_the_sample_of_every_format_is_shown_as_stored(page, library):
    db, viewer = library
    assert_shown_as_stored(page, viewer, imported(db, *SAMPLE.values()))


@pytest.fixture
def awkward(viewed):
    """A thread with each awkward text in each place that can hold one."""
    thread = viewed.create()
    for text in AWKWARD + EXACT:
        id = uuid.uuid4().hex
        thought = v1.Part(reasoning=v1.Reasoning(text=text))
        calls = [call(id, arguments=json.dumps({"command": text})), call("raw", arguments=text)]
        thread.append(
            *(Turn.new(role=role, text=text) for role in ("system", "user", "event", "assistant")),
            Turn.new(role="user", text=text, injected=True),
            Turn.new(role="assistant", parts=[thought]),
            Turn.new(role="assistant", parts=calls[:1]),
            Turn.new(role="tool", parts=[result(id, text)]),
            Turn.new(role="assistant", parts=calls[1:]),
        )
    return thread


@pytest.mark.parametrize("plain", ["", "1"])
def test_awkward_text_is_shown_as_it_was_written(page, viewer, awkward, plain):
    seen, faults = visible(page, viewer, awkward, plain=plain), []
    for stored in awkward.turns():
        written, text = (AWKWARD + EXACT)[(stored.seq - 1) // 9], seen[stored.seq]
        [part] = stored.parts
        if stored.role == "assistant" and not (plain or part.HasField("tool_call")):
            is_right = written in EXACT or flowed(written) in flowed(text)
        elif part.HasField("tool_call") and plain:
            is_right = part.tool_call.arguments in text
        else:
            # Without the plain view, a call's arguments are listed by name.
            is_right = written in text or (written == EXACT[3] and part.tool_call.id == "raw")
        if not is_right:
            faults.append((stored.role, written, text))
    assert faults == []


def test_the_assistants_markdown_is_rendered_without_loss(page, viewer, viewed):
    thread = viewed.create()
    thread.append(*(Turn.new(role="assistant", text=text) for text in RENDERED))
    page.goto(viewer.url("thread", id=thread.id))
    assert list(map(flowed, page.locator(".prose").all_inner_texts())) == list(RENDERED.values())
    expect(page.locator("td")).to_have_text(["ls | wc", "counts"])
    expect(page.locator(".prose strong")).to_have_text(["Bold", "this", "重点"])

    page.keyboard.press("p")
    expect(turn(page, 2)).to_contain_text("**Bold**: *so*")
    expect(turn(page, 7)).to_contain_text("a␀b␛[1mc␇")
    thread.append(Turn.new(role="assistant", text="**Later**"))
    expect(turn(page, 8)).to_contain_text("**Later**")
    with thread.draft() as reply:
        reply.text("**Soon**")
        expect(page.locator(".draft")).to_contain_text("**Soon**")


def test_folded_reasoning_loses_only_the_stars_of_its_title(page, viewer, viewed):
    text = "**Plan** Pass **kwargs to src/**/a.py"
    thread = viewed.create()
    thread.append(Turn.new(role="assistant", parts=[v1.Part(reasoning={"text": text})]))
    page.goto(viewer.url("thread", id=thread.id))
    expect(page.locator("main .gist")).to_have_text("Plan Pass **kwargs to src/**/a.py")
    page.keyboard.press("p")
    expect(page.locator("main .gist")).to_have_text(text)


@pytest.mark.parametrize("together", [False, True], ids=["apart", "in one turn"])
def test_each_result_and_its_pictures_stand_with_their_call(page, viewer, viewed, together):
    calls = [call("a", "front"), call("b", "back"), call("c", "side")]
    results = [
        result("b", "Loading", is_running=True),
        result("b", "Back", media=[picture(20)]),
        result("a", "Front", media=[picture(10), picture(11)]),
        result("c", "Side"),
    ]
    thread = viewed.create()
    thread.append(Turn.new(role="assistant", parts=calls + results * together))
    if not together:
        thread.append(*(Turn.new(role="tool", parts=[part]) for part in results))
    page.goto(viewer.url("thread", id=thread.id))
    page.wait_for_function("() => [...document.images].every((image) => image.complete)")
    order = """[...document.querySelectorAll(".call b, .answer pre, main img")]
      .map((element) => element.naturalWidth ?? element.textContent)"""
    expected = ["front", "Front", 10, 11, "back", "Loading", "Back", 20, "side", "Side"]
    assert page.evaluate(order) == expected
    expect(page.locator("main img").first).to_be_visible()


def test_others_words_within_a_frameworks_turn_are_shown_as_theirs(page, viewer, viewed):
    said = speakers.interjection([v1.Part(text="No, **not** that")])
    thread = viewed.create()
    thread.append(
        Turn.new(role="user", parts=[speakers.system_prompt("Be\nbrief"), v1.Part(text="Go")]),
        Turn.new(
            role="assistant", parts=[v1.Part(text="**This**"), *said, v1.Part(text="**Then**")]
        ),
    )
    page.goto(viewer.url("thread", id=thread.id))
    expect(turn(page, 1).locator(".content > *")).to_contain_text(["System Be brief", "Go"])
    expect(turn(page, 2).locator(".content > *")).to_have_text(
        ["This", "User", "No, **not** that", "Assistant", "Then"]
    )


def test_a_change_of_model_or_author_is_shown(page, viewer, viewed):
    thread = viewed.create()
    for model, author in [("small", ""), ("small", ""), ("large", ""), ("large", "critic")]:
        thread.append(
            Turn.new(role="assistant", parts=[call("c")], model=model, author=author),
            Turn.new(role="tool", parts=[result("c", "Done")]),
        )
    page.goto(viewer.url("thread", id=thread.id))
    expect(page.locator(".turn > header:visible bdi")).to_have_text(["small", "large", "large"])
