// The conversation page: opens at its place, follows the thread, and works the controls.

import { follow } from "./live.js";
import {
  distanceToBottom,
  goToAddress,
  goToBottom,
  remember,
  select,
  setAddress,
} from "./place.js";
import { parse } from "./server.js";
import { Transcript } from "./transcript.js";

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const transcript = new Transcript(main.querySelector(".transcript"));
// Whether the page sticks to the end. Scrolling up or unfolding something turns this off.
let following = false;
let lastScroll = 0;
let resting;

function notePosition() {
  following &&= scrollY >= lastScroll;
  following ||= transcript.hasEnd && distanceToBottom() < 4;
  lastScroll = scrollY;
  byId("to-end").hidden = following || (transcript.hasEnd && distanceToBottom() < 100);
  byId("drafts").hidden = !transcript.hasEnd;
}

function keepUp() {
  notePosition();
  if (following) goToBottom();
  notePosition();
}

/** Puts new HTML in an element, and leaves its folds as they were. */
function renew(id, html) {
  const folds = () => [...byId(id).querySelectorAll("details")];
  const wereOpen = folds().map((fold) => fold.open);
  byId(id).replaceChildren(parse(html));
  for (const [n, fold] of folds().entries()) fold.open = wereOpen[n];
}

async function apply(update) {
  if (update.facts) {
    const wasFollowing = following;
    await transcript.update(update, following);
    // Removing turns scrolls the page up, which is not the reader leaving the end.
    if (wasFollowing && update.cut) goToBottom();
    renew("heading", update.heading);
    renew("facts", update.facts);
  }
  renew("drafts", update.drafts);
  keepUp();
}

history.scrollRestoration = "manual";
if (!goToAddress()) goToBottom();
notePosition();
transcript.extendOnScroll();
follow(transcript.thread, transcript.cursor, apply);

addEventListener("scroll", () => {
  notePosition();
  clearTimeout(resting);
  resting = setTimeout(() => remember(following), 250);
});

// An image changes the page's height when it loads, so scroll to the end again.
main.addEventListener("load", keepUp, { capture: true });

main.addEventListener("click", (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (event.target.closest("summary")) {
    following = false;
  } else if (event.target.matches(".seq")) {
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
