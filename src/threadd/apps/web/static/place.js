// The reader's place in a conversation, and the address that leads back to it.

import { mark } from "./marks.js";

const root = document.documentElement;

export function distanceToBottom() {
  return root.scrollHeight - scrollY - innerHeight;
}

export function goToBottom() {
  scrollTo(0, root.scrollHeight);
}

/** Goes where the address says. Returns false if it names no turn that is there. */
export function goToAddress() {
  const query = new URLSearchParams(location.search);
  const seq = Number(query.get("at") ?? query.get("from"));
  if (!seq) return false;
  const targets = query.has("at") ? select(seq) : [];
  for (const target of targets) mark(target, query.getAll("mark").filter(Boolean));
  const marks = [...document.querySelectorAll(".target mark")];
  const shown = marks.length ? marks : targets.map((t) => t.querySelector(".inside") ?? t);
  for (const element of shown) element.closest("details")?.setAttribute("open", "");

  const turns = [...document.querySelectorAll(".turn[data-seq]")];
  const place = marks[0] ?? targets[0] ?? turns.find((turn) => Number(turn.dataset.seq) >= seq);
  place?.scrollIntoView({ block: marks.length ? "center" : "start" });
  return Boolean(place);
}

/** Highlights a turn, which is in several pieces if its results were moved to their calls. */
export function select(seq) {
  for (const old of document.querySelectorAll(".target")) old.classList.remove("target");
  const pieces = [
    ...document.querySelectorAll(`[data-seq="${seq}"]:not(.turn[data-seq="${seq}"] *)`),
  ];
  for (const piece of pieces) piece.classList.add("target");
  return pieces;
}

/** Notes the place in the address, unless the turn that it names is still in view. */
export function remember(following) {
  const ceiling = document.querySelector(".top").offsetHeight;
  const inView = (element) => {
    const box = element.getBoundingClientRect();
    return box.bottom > ceiling && box.top < innerHeight;
  };
  if ([...document.querySelectorAll(".target")].some(inView)) return;
  const first = [...document.querySelectorAll(".turn[data-seq]")].find(inView);
  setAddress(following || !first ? {} : { from: first.dataset.seq });
}

export function setAddress(place) {
  const query = new URLSearchParams(location.search);
  for (const name of ["at", "from", "mark"]) query.delete(name);
  history.replaceState(null, "", `?${new URLSearchParams([...query, ...Object.entries(place)])}`);
}
