// Passes a thread's updates to the page in order, reconnecting after a failure or a hidden tab.

import { route } from "./address.js";
import { say, UNREACHABLE } from "./notice.js";

const RETRY_MS = 1500;
const QUIET_RETRIES = 1;
const AWAY = "The daemon does not answer. This page will catch up when it is back.";
const DELETED = "This thread has been deleted.";

/** Says why the page is not live, or nothing. Meanwhile it does not claim that anything runs. */
function sayTrouble(text) {
  say(text);
  document.body.classList.toggle("offline", Boolean(text));
}

/** Returns a function that connects afresh, for when the address has changed what is rendered. */
export function follow(thread, start, apply) {
  let cursor = start;
  let source;
  let timer;
  let failures = 0;
  let deleted = false;
  let work = Promise.resolve();

  function connect() {
    source?.close();
    clearTimeout(timer);
    // A browser keeps six connections to a server, so hidden tabs must give theirs up.
    if (document.hidden || deleted) return;
    const current = new EventSource(route("live", { ...thread, cursor }));
    source = current;
    current.onerror = retry;
    current.onmessage = ({ data }) => {
      // After a failure, skip the queued updates, so that the cursor stays before the failed one.
      work = work.then(() => current === source && receive(JSON.parse(data))).catch(fail);
    };
  }

  function fail() {
    retry();
    source = null;
  }

  function retry() {
    source?.close();
    clearTimeout(timer);
    if (++failures > QUIET_RETRIES && !deleted) sayTrouble(UNREACHABLE);
    timer = setTimeout(connect, RETRY_MS);
  }

  async function receive(update) {
    if (update.stale) return location.reload();
    await apply(update);
    cursor = update.cursor;
    failures = 0;
    deleted ||= update.deleted;
    sayTrouble(deleted ? DELETED : update.away ? AWAY : "");
  }

  document.addEventListener("visibilitychange", connect);
  connect();
  return connect;
}
