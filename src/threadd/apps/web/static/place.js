// Where the page is. The rule: only the reader changes the place, by scrolling or by going
// somewhere. Whatever else happens, the page scrolls to keep the place where it was on the screen.
//
// The place is the thread's end, or a turn and the height on the screen at which it begins.

import { parameter, setParameters } from "./address.js";
import { report } from "./notice.js";

// A turn that the reader goes to begins this far below the bars.
const MARGIN_PX = 40;
// Browsers limit how often the address may change.
const ADDRESS_DELAY_MS = 200;

const root = document.documentElement;
const main = document.querySelector("main");
const turns = main.querySelector(".turns");

// null, or { seq, top }. Its `detail` is { element, top }: a part of the turn, which is kept still
// in its stead while it is there. During `reflow` the detail also has its former `height`.
let place = null;
// The turn that a link singled out, or 0.
let target = 0;
// The scroll position after the last `hold`, and how far down the document the place was then.
let held = { scroll: 0, depth: 0 };
// null, or the { at, from } that the reader is going to, while its turns are fetched.
let destination = null;
let moves = Promise.resolve();
let addressTimer;

const ceiling = () => document.querySelector(".top").offsetHeight;
const topOf = (element) => element.getBoundingClientRect().top;
const seqOf = (element) => Number(element.dataset.seq);
const distanceToBottom = () => root.scrollHeight - scrollY - innerHeight;
const hasEnd = () => main.querySelector(".later").hidden;

function isInView(element) {
  const box = element.getBoundingClientRect();
  return box.bottom > ceiling() && box.top < innerHeight;
}

/** A turn's elements, of which it has several if its results were moved to their calls. */
function piecesOf(seq) {
  return [...turns.querySelectorAll(`[data-seq="${seq}"]:not(.turn[data-seq="${seq}"] *)`)];
}

/** Where the place is on the screen, and where it should be. */
function measure() {
  const { element, top, height } = place.detail?.element.checkVisibility()
    ? place.detail
    : { element: standIn(place.seq), top: place.top };
  if (!element) return { is: turns.getBoundingClientRect().bottom, shouldBe: top };
  const above = (ceiling() - top) * (height ? element.offsetHeight / height : 1);
  // If it has been folded, its rest must not end up above the screen.
  return { is: topOf(element), shouldBe: ceiling() - Math.min(above, element.offsetHeight) };
}

/** The turn if it is shown, or else the next that is. */
function standIn(seq) {
  const own = piecesOf(seq).find((piece) => piece.checkVisibility());
  return own ?? [...turns.children].find((turn) => seqOf(turn) >= seq);
}

/** Scrolls the place to where it should be. */
function hold() {
  for (const old of turns.querySelectorAll(".target")) old.classList.remove("target");
  for (const piece of piecesOf(target)) piece.classList.add("target");
  const { is, shouldBe } = place ? measure() : { is: distanceToBottom(), shouldBe: 0 };
  // Scrolling by nothing would still stop a smooth scroll.
  if (Math.abs(is - shouldBe) >= 1) scrollBy(0, Math.round(is - shouldBe));
  held = { scroll: scrollY, depth: place && measure().is + scrollY };
  document.getElementById("to-end").hidden = !place || (hasEnd() && distanceToBottom() < 100);
}

/** Moves the place if the reader has scrolled since the last `hold`. */
function noticeScrolling() {
  const moved = scrollY - held.scroll;
  const isAtBottom = distanceToBottom() < 2;
  // The browser scrolls by itself when the page gets too short for the old position.
  if (!moved || (moved < 0 && isAtBottom && root.scrollHeight - innerHeight < held.scroll)) return;
  // A picture may have loaded in the same frame.
  const drift = place ? measure().is + scrollY - held.depth : 0;
  if (Math.abs(drift) >= 1) scrollBy(0, drift);
  moveTo(moved > 0 && isAtBottom && hasEnd() ? null : placeOf(firstInView()));
}

function firstInView() {
  // A result without its call is about to be moved there, so it comes last.
  const parts = [...main.querySelectorAll(".content > *")].filter(isInView);
  return (
    parts.find((part) => !part.matches(".result, .outcome")) ?? parts[0] ?? turns.lastElementChild
  );
}

function placeOf(element) {
  const turn = element?.closest(".turn");
  if (!turn) return place;
  // A draft, or a turn in the inbox, is about to be the turn after the last.
  const seq = seqOf(turn) || Number(turns.lastElementChild?.dataset.seq ?? 0) + 1;
  return { seq, top: topOf(turn), detail: { element, top: topOf(element) } };
}

function moveTo(next) {
  place = next;
  clearTimeout(addressTimer);
  addressTimer = setTimeout(noteInAddress, ADDRESS_DELAY_MS);
}

function noteInAddress() {
  // The address must go on naming a destination, because the server cuts other turns short.
  if (destination) return;
  const at = piecesOf(target).some(isInView) && target;
  setParameters({ at, from: !at && place?.seq }, place && { seq: place.seq, top: place.top });
}

/** Opens the folds that hide the target's marks, or else its result. Returns the first mark. */
function reveal() {
  const pieces = piecesOf(target);
  const marks = pieces.flatMap((piece) => [...piece.querySelectorAll("mark")]);
  const own = marks.filter((mark) => seqOf(mark.closest("[data-seq]")) === target);
  const folded = own.length ? own : pieces.map((piece) => piece.querySelector(".inside") ?? piece);
  for (const element of folded) element.closest("details")?.setAttribute("open", "");
  // Long output scrolls within its own box.
  own[0]?.scrollIntoView({ block: "center" });
  return own[0];
}

/** Makes a change to the page, which leaves the reader's place where it is. */
export function keepPlace(change = () => {}) {
  noticeScrolling();
  change();
  hold();
}

/** Awaits a change that lays text out anew. The reader stays as far through a text as before. */
export async function reflow(change) {
  const isWithinTurn = () => rangeInView() && place?.top < ceiling();
  const text = firstInView();
  if (isWithinTurn() && text?.matches(".prose")) {
    stayAt(text);
    place.detail.height = text.offsetHeight;
  }
  await change();
  if (isWithinTurn()) stayAt();
}

/** Goes to the turn `at` or `from`, or else the end. `saved` is the place from before a reload. */
function arrive({ at, from }, saved = null) {
  clearTimeout(addressTimer);
  target = Number(at ?? 0);
  const seq = target || Number(from ?? 0);
  const mark = reveal();
  place = saved ?? (seq ? { seq, top: ceiling() + MARGIN_PX } : null);
  if (mark && !saved) {
    const depth = topOf(mark) - topOf(standIn(seq));
    place.top = Math.min(place.top, innerHeight / 2 - depth);
  }
  hold();
  // The page may end too soon to scroll the turn that far. It must not creep up as turns come.
  if (!saved && piecesOf(seq).length) place.top = measure().is;
}

export function goToAddress() {
  arrive({ at: parameter("at"), from: parameter("from") }, history.state);
}

/** Goes to a place, within `queueMove`. `load` shows the turns there, then calls its argument. */
export async function travel({ at, from }, load) {
  destination = { at, from };
  setParameters(destination, null);
  try {
    await load(() => arrive(destination));
  } finally {
    destination = null;
  }
}

/** Runs a move after the earlier ones have ended, so that quick keys do what slow ones would. */
export function queueMove(move) {
  moves = moves.then(move).catch(report);
}

/** Stays with an element that the reader is using, or with what is in view, instead of the end. */
export function stayAt(element = firstInView()) {
  keepPlace(() => moveTo(placeOf(element)));
}

/** Singles out a turn that is in view. */
export function select(element) {
  target = seqOf(element.closest("[data-seq]"));
  stayAt(element);
  noteInAddress();
}

/** The first and last turns that are in view or about to be, or undefined for the end. */
export function rangeInView() {
  if (destination) {
    const seq = destination.at ?? destination.from;
    return seq && { first: seq, last: seq };
  }
  noticeScrolling();
  if (!place) return undefined;
  const seqs = [place.seq, ...[...turns.children].filter(isInView).map(seqOf)];
  return { first: Math.min(...seqs), last: Math.max(...seqs) };
}

history.scrollRestoration = "manual";
for (const event of ["scroll", "resize"]) addEventListener(event, () => keepPlace());
new ResizeObserver(() => keepPlace()).observe(main);
