// The one line in which the page says that something is wrong.

const notice = document.getElementById("notice");

export const UNREACHABLE = "The viewer does not answer. Is threadd web still running?";

export function say(text) {
  notice.textContent = text;
  notice.hidden = !text;
}

export function report(error) {
  // fetch throws a TypeError when it cannot reach the server.
  say(error instanceof TypeError ? UNREACHABLE : error.message);
}
