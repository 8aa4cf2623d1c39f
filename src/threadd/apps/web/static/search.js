// Shows the results of the search form as it is typed, and keeps the address in step.

import { followChanges } from "./changes.js";
import { morph } from "./morph.js";
import { report, say } from "./notice.js";
import { fetchFragment } from "./server.js";

const PAUSE_MS = 90;
const finder = document.getElementById("finder");
const results = document.getElementById("results");
const search = document.getElementById("q");
let timer;
// Ends the requests for the results that are shown or awaited, when the form asks for others.
let current = new AbortController();

function follow({ signal }) {
  const fetchList = () => fetchFragment(`results${location.search}`, signal);
  followChanges(async () => renew(await fetchList()), signal);
}

/** A row that changes its place is made anew, so give it back its fold and the focus. */
function renew(list) {
  const unfolded = [...results.querySelectorAll("details[open]")].map((fold) => fold.id);
  const focused = results.querySelector("[id]:focus")?.id;
  morph(results, list);
  for (const id of unfolded) document.getElementById(id)?.setAttribute("open", "");
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function refresh() {
  clearTimeout(timer);
  current.abort();
  current = new AbortController();
  const filled = [...finder.querySelectorAll("[name]")].filter((field) => field.value);
  const query = new URLSearchParams(filled.map((field) => [field.name, field.value]));
  results.ariaBusy = "true";
  try {
    results.replaceChildren(await fetchFragment(`results?${query}`, current.signal));
    history.replaceState(null, "", query.size ? `?${query}` : "./");
    say("");
    follow(current);
  } catch (error) {
    if (error.name === "AbortError") return;
    report(error);
  }
  results.ariaBusy = "false";
}

finder.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(refresh, PAUSE_MS);
});

finder.addEventListener("keydown", async (event) => {
  if (event.key !== "Enter" || event.isComposing || !event.target.matches("input")) return;
  event.preventDefault();
  await refresh();
  (results.querySelector(".match") ?? results.querySelector("[data-stop]"))?.focus();
});

// Typing may have begun before this script arrived.
if (search.value === search.defaultValue) follow(current);
else refresh();
