"""Makes conversations for the viewer, and looks at them in a browser's page."""

import io

from PIL import Image

from threadd import v1

LONG_SESSION = "258c7280-ae70-4798-800f-63464d01a85d"


def call(id, name="look", arguments="{}"):
    return v1.Part(tool_call=v1.ToolCall(id=id, name=name, arguments=arguments))


def result(id, text, **fields):
    return v1.Part(tool_result=v1.ToolResult(call_id=id, text=text, **fields))


def picture(width=300, height=300):
    png = io.BytesIO()
    Image.new("RGB", (width, height), "teal").save(png, "PNG")
    return v1.Media(inline=png.getvalue(), media_type="image/png")


def numbered(thread, count, text="Line"):
    turns = (v1.Turn(role="user", parts=[v1.Part(text=f"{text} {n + 1}")]) for n in range(count))
    thread.append(*turns)
    return thread


def turn(page, seq):
    return page.locator(f".turn[data-seq='{seq}']")


def shown(page):
    return page.evaluate("[...document.querySelectorAll('.turn')].map((t) => +t.dataset.seq)")


def settle(page):
    """Wait until what is in view has loaded, and the page has had time to react to that."""
    page.wait_for_function(
        """() => [...document.querySelectorAll(".edge:not([hidden]), img")].every((element) => {
          const { top } = element.getBoundingClientRect();
          return element.complete || top < -1000 || top > innerHeight + 1000;
        })"""
    )
    page.evaluate("new Promise((go) => requestAnimationFrame(() => requestAnimationFrame(go)))")


def outwait_address(page):
    """Wait past the delay with which the page notes its place in the address."""
    page.evaluate("new Promise((go) => requestAnimationFrame(() => setTimeout(go, 400)))")


def load_all(page, edge):
    """Scroll to the `earlier` or the `later` edge until there is nothing beyond it."""
    extend = """(name) => new Promise((done) => {
      const edge = document.querySelector(`.edge.${name}`);
      if (edge.hidden) return done(false);
      const observer = new MutationObserver(() => done(true));
      observer.observe(edge, { attributes: true });
      observer.observe(document.querySelector(".turns"), { childList: true });
      edge.scrollIntoView();
    })"""
    while page.evaluate(extend, edge):
        pass
