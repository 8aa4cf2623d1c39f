// Passes a thread's updates to the page in order, reconnecting after a failure or a hidden tab.

import { say, UNREACHABLE } from "./notice.js";

const RETRY_MS = 1500;
const QUIET_RETRIES = 1;

export function follow(id, start, apply) {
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
    const current = new EventSource(`live?${new URLSearchParams({ id, cursor })}`);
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
    if (++failures > QUIET_RETRIES && !deleted) say(UNREACHABLE);
    timer = setTimeout(connect, RETRY_MS);
  }

  async function receive(update) {
    if (update.stale) return location.reload();
    await apply(update);
    cursor = update.cursor;
    failures = 0;
    deleted ||= update.deleted;
    say(deleted ? "This thread has been deleted." : "");
  }

  document.addEventListener("visibilitychange", connect);
  connect();
}
