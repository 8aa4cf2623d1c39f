// The conversation page: opens at its place, follows the thread, and works the controls.

import { follow } from "./live.js";
import { goToAddress, goToBottom, isAtBottom, remember, select, setAddress } from "./place.js";
import { parse } from "./server.js";
import { Transcript } from "./transcript.js";

const byId = (id) => document.getElementById(id);
const transcript = new Transcript(document.querySelector(".transcript"));
const isFollowing = () => transcript.hasEnd && isAtBottom();

function showControls() {
  byId("to-end").hidden = isFollowing();
  byId("drafts").hidden = !transcript.hasEnd;
}

function showDrafts(html) {
  const folds = () => [...byId("drafts").querySelectorAll("details")];
  const wereOpen = folds().map((fold) => fold.open);
  byId("drafts").replaceChildren(parse(html));
  for (const [n, fold] of folds().entries()) fold.open = wereOpen[n];
}

async function apply(update) {
  const following = isFollowing();
  if (update.facts) {
    await transcript.update(update, following);
    byId("heading").replaceChildren(parse(update.heading));
    byId("facts").replaceChildren(parse(update.facts));
  }
  showDrafts(update.drafts);
  if (following) goToBottom();
  showControls();
}

history.scrollRestoration = "manual";
if (!goToAddress()) goToBottom();
showControls();
transcript.extendOnScroll();
follow(transcript.thread, transcript.cursor, apply);

let resting;
addEventListener("scroll", () => {
  showControls();
  clearTimeout(resting);
  resting = setTimeout(() => remember(isFollowing()), 250);
});

const main = document.querySelector("main");
// A picture takes its room only when it has loaded.
main.addEventListener("load", () => byId("to-end").hidden && goToBottom(), { capture: true });

main.addEventListener("click", (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (event.target.matches(".seq")) {
    event.preventDefault();
    const { seq } = event.target.closest(".turn").dataset;
    select(seq);
    setAddress({ at: seq });
  } else if (event.target === byId("to-end") && transcript.hasEnd) {
    event.preventDefault();
    goToBottom();
  }
});

byId("unfold").addEventListener("click", ({ target }) => {
  const open = target.classList.toggle("pressed");
  target.textContent = open ? "Fold all" : "Unfold all";
  for (const fold of main.querySelectorAll("details")) fold.open = open;
});

byId("events").addEventListener("click", () => {
  const query = new URLSearchParams(location.search);
  if (query.get("events")) query.delete("events");
  else query.set("events", "1");
  location.search = query;
});

byId("show-facts").addEventListener("click", ({ target }) => {
  target.ariaExpanded = String(byId("side").classList.toggle("shown"));
});
