// A window on a thread's turns that grows as its ends come into view.

import { route } from "./address.js";
import { morph } from "./morph.js";
import { report } from "./notice.js";
import { join } from "./pairing.js";
import { fetchFragment } from "./server.js";

const LOOK_AHEAD_PX = 1200;

export class Transcript {
  #turns;
  #earlier;
  #later;
  #floor;
  #size;
  #change;
  #work = Promise.resolve();
  #isFilling = false;

  /** `change` is given each function that alters the page, and must call it. */
  constructor(root, change = (alter) => alter()) {
    [this.#earlier, this.#turns, this.#later] = root.children;
    this.#floor = Number(root.dataset.floor);
    this.#size = Number(root.dataset.window);
    this.#change = change;
    this.thread = { id: root.dataset.thread, uid: root.dataset.uid };
    this.cursor = this.#turns.dataset.cursor;
    Object.assign(this, bounds(this.#turns));
    join(this.#turns);
  }

  get hasEnd() {
    return this.last >= this.count;
  }

  /** Fetches more turns whenever the reader is near either end. */
  extendOnScroll() {
    addEventListener("scroll", () => this.#fill());
    new ResizeObserver(() => this.#fill()).observe(this.#turns);
    for (const edge of [this.#earlier, this.#later]) {
      edge.addEventListener("click", (event) => {
        event.preventDefault();
        this.#queue(() => this.#extend(edge)).catch(report);
      });
    }
  }

  /** Fetches afresh the turns from `first` to `last` and some around them, or else the end. */
  open({ first, last = first } = {}, andThen = () => {}) {
    return this.#queue(async () => {
      const start = Math.max(first - this.#size / 2, this.#floor);
      let turns = await this.#fetch(first ? { first: start } : {});
      if (first && bounds(turns).count < first) turns = await this.#fetch({});
      while (bounds(turns).last < Math.min(last, bounds(turns).count)) {
        const more = await this.#fetch({ first: bounds(turns).last + 1 });
        turns.append(...more.children);
        Object.assign(turns.dataset, { last: more.dataset.last, count: more.dataset.count });
      }
      join(turns);
      this.#alter(bounds(turns), () => morph(this.#turns, turns));
      andThen();
    });
  }

  /** Notes that turns were appended, so that there are now `count`. */
  grow(count, isFollowed) {
    // A reader who follows a thread that grew by more than a window skips to its new end.
    if (isFollowed && count - this.last > this.#size) return this.open();
    return this.#queue(async () => {
      const isWanted = isFollowed || isNear(this.#turns.getBoundingClientRect().bottom);
      if (count > this.last && isWanted) await this.#extend(this.#later);
      else this.#alter({ count: Math.max(count, this.count) });
    });
  }

  /** Runs changes one at a time, in order. */
  #queue(change) {
    const done = this.#work.then(change);
    this.#work = done.then(
      () => this.#fill(),
      () => {},
    );
    return done;
  }

  /** Fetches one window if an end is near. The queue calls it again, until none is. */
  #fill() {
    const nearEdge = () =>
      [this.#later, this.#earlier].find((e) => !e.hidden && isNear(e.getBoundingClientRect().top));
    if (this.#isFilling || !nearEdge()) return;
    this.#isFilling = true;
    this.#queue(async () => {
      try {
        const edge = nearEdge();
        if (edge) await this.#extend(edge);
      } finally {
        this.#isFilling = false;
      }
    }).catch(report);
  }

  async #extend(edge) {
    if (edge === this.#later) {
      const turns = await this.#fetch({ first: this.last + 1 });
      const { last, count } = bounds(turns);
      this.#alter({ last: Math.max(last, this.last), count }, () =>
        this.#turns.append(...turns.children),
      );
    } else if (!edge.hidden) {
      const turns = await this.#fetch({ last: this.first - 1 });
      this.#alter({ first: bounds(turns).first }, () => this.#turns.prepend(...turns.children));
    }
  }

  #alter(newBounds, alterTurns = () => {}) {
    this.#change(() => {
      Object.assign(this, newBounds);
      alterTurns();
      join(this.#turns);
      this.#earlier.hidden = this.first <= this.#floor;
      this.#later.hidden = this.hasEnd;
    });
  }

  async #fetch(place) {
    const address = () => route("turns", { ...this.thread, ...place });
    const asked = address();
    const fragment = await fetchFragment(asked);
    // The reader may have chosen meanwhile to see turns differently.
    return asked === address() ? fragment.firstElementChild : this.#fetch(place);
  }
}

function bounds({ dataset }) {
  return { first: Number(dataset.first), last: Number(dataset.last), count: Number(dataset.count) };
}

function isNear(y) {
  return y > -LOOK_AHEAD_PX && y < innerHeight + LOOK_AHEAD_PX;
}
