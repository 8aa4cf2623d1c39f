// Keyboard shortcuts: a key clicks the element with that data-key, and j and k move the focus
// between elements with data-stop.

function step(direction) {
  // If a turn begins with a fold, stop at the fold instead, so that Enter opens it.
  const stops = [...document.querySelectorAll("[data-stop]")].filter(
    (stop) => stop.checkVisibility() && !stop.matches(".seq:has(~ .content > .fold:first-child)"),
  );
  const ceiling = document.querySelector(".top").offsetHeight;
  const inView = stops.filter((stop) => {
    const box = stop.getBoundingClientRect();
    return box.bottom > ceiling && box.top < innerHeight;
  });
  const here = document.activeElement;
  const next = inView.includes(here)
    ? stops[stops.indexOf(here) + direction]
    : (inView.at(direction > 0 ? 0 : -1) ?? nearest(stops, direction));
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
  if (!next && direction < 0) document.getElementById("q")?.focus();
}

function nearest(stops, direction) {
  const isBelow = (stop) => stop.getBoundingClientRect().top >= innerHeight;
  return direction > 0 ? stops.find(isBelow) : stops.findLast((stop) => !isBelow(stop));
}

function action({ key, target }) {
  const search = document.getElementById("q");
  const inResults = target.closest("#results");
  if (key === "ArrowDown" && (inResults || target === search)) return () => step(1);
  if (key === "ArrowUp" && inResults) return () => step(-1);
  if (target.matches("input:not([type=radio]), select")) {
    return key === "Escape" ? () => target.blur() : null;
  }
  if (key === "j" || key === "k") return () => step(key === "j" ? 1 : -1);
  const control =
    (key === "/" && search) || document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (control?.matches("input")) {
    return () => {
      control.focus();
      control.select();
    };
  }
  return control && (() => control.click());
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const act = action(event);
  if (act) {
    event.preventDefault();
    act();
  }
});
