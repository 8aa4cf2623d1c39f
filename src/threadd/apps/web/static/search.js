// Shows the results of the search form as it is typed, and keeps the address in step.

import { report, say } from "./notice.js";
import { fetchFragment } from "./server.js";

const PAUSE_MS = 90;
const form = document.getElementById("finder");
const results = document.getElementById("results");
let timer;
let pending;

async function refresh() {
  clearTimeout(timer);
  pending?.abort();
  pending = new AbortController();
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  results.ariaBusy = "true";
  try {
    results.replaceChildren(await fetchFragment(`results?${query}`, pending.signal));
    history.replaceState(null, "", query.size ? `?${query}` : "./");
    say("");
  } catch (error) {
    if (error.name === "AbortError") return;
    report(error);
  }
  results.ariaBusy = "false";
}

form.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(refresh, PAUSE_MS);
});

form.addEventListener("keydown", async (event) => {
  if (event.key !== "Enter" || event.isComposing || !event.target.matches("input")) return;
  event.preventDefault();
  await refresh();
  (results.querySelector(".match") ?? results.querySelector("[data-stop]"))?.focus();
});

// Typing may have begun before this script arrived.
if (form.q.value !== form.q.defaultValue) refresh();
