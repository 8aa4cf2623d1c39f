// The one line in which the page says that something is wrong.

const notice = document.getElementById("notice");

export const UNREACHABLE = "The viewer does not answer. Is threadd web still running?";

export function say(text) {
  notice.textContent = text;
  notice.hidden = !text;
}

export function report(error) {
  // This is how fetch says that it reached no server.
  say(error instanceof TypeError ? UNREACHABLE : error.message);
}
