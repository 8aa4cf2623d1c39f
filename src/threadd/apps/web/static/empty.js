// The front page of a store without threads, which gives way to the list when the first one comes.

import { followChanges } from "./changes.js";

const following = new AbortController();

followChanges(() => {
  following.abort();
  location.reload();
}, following.signal);
