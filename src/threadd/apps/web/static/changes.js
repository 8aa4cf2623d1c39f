// Keeps the list of threads current.

import { report, say } from "./notice.js";

const SHORTEST_REST_MS = 500;
// After showing a change, rest this many times as long as that took, to spare a large store.
const REST_FACTOR = 4;
const QUIET_FAILURES = 1;

/** Calls `renew` after each change since the cursor that the page holds, until `stop` aborts. */
export async function followChanges(renew, stop) {
  let failures = 0;
  while (!stop.aborted) {
    const cursor = document.querySelector("[data-cursor]")?.dataset.cursor;
    if (!cursor) return;
    let rest = SHORTEST_REST_MS;
    try {
      // A browser keeps six connections to a server, so a hidden tab must not hold one.
      if (!document.hidden && (await hasChanged(cursor, stop))) {
        const began = performance.now();
        await renew();
        rest = Math.max(rest, REST_FACTOR * (performance.now() - began));
      }
      if (failures) say("");
      failures = 0;
    } catch (error) {
      if (!stop.aborted && ++failures > QUIET_FAILURES) report(error);
    }
    await new Promise((resolve) => setTimeout(resolve, rest));
  }
}

async function hasChanged(cursor, signal) {
  const reply = await fetch(`changed?${new URLSearchParams({ cursor })}`, { signal });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.status !== 204;
}
