// The page's address, which holds the reader's place and choices.

// The parameters that decide how the server renders turns.
const DISPLAY = ["at", "q", "mark", "events", "plain", "unfold"];

export function parameter(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

/** Sets parameters, and removes those whose value is empty. `state` is kept for a reload. */
export function setParameters(changes, state = history.state) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  history.replaceState(state, "", `?${query}`);
}

/** The address of a route that renders turns as this page shows them. */
export function route(path, parameters) {
  const chosen = [...new URLSearchParams(location.search)].filter(([n]) => DISPLAY.includes(n));
  return `${path}?${new URLSearchParams([...Object.entries(parameters), ...chosen])}`;
}
