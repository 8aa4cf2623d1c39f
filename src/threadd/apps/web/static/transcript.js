// A window on a thread's turns that grows as its ends come into view.

import { report } from "./notice.js";
import { pair } from "./pairing.js";
import { fetchFragment } from "./server.js";

const LOOK_AHEAD_PX = 1200;
// A window of hidden events takes no height, so without this cap the fetching might never stop.
const MOST_FETCHES = 20;

export class Transcript {
  #root;
  #turns;
  #earlier;
  #later;
  #work = Promise.resolve();

  constructor(root) {
    this.#root = root;
    [this.#earlier, this.#turns, this.#later] = root.children;
    this.thread = root.dataset.thread;
    this.cursor = this.#turns.dataset.cursor;
    Object.assign(this, bounds(this.#turns));
    pair(this.#turns);
  }

  get hasEnd() {
    return this.last >= this.count;
  }

  /** Fetches more turns whenever the reader scrolls near either end. */
  extendOnScroll() {
    const observer = new IntersectionObserver(() => this.#queue(() => this.#fill()).catch(report), {
      rootMargin: `${LOOK_AHEAD_PX}px 0px`,
    });
    for (const edge of [this.#earlier, this.#later]) {
      observer.observe(edge);
      edge.addEventListener("click", (event) => {
        event.preventDefault();
        this.#queue(() => this.#extend(edge)).catch(report);
      });
    }
  }

  /** Applies an update: the turns from `cut` on were removed, and there are now `count`. */
  update({ cut, count }, following) {
    return this.#queue(async () => {
      if (cut <= this.last) this.#removeFrom(cut);
      this.count = count;
      // A reader at the end of a thread that grew by more than a window skips to its new end.
      const leftBehind = following && count - this.last > Number(this.#root.dataset.window);
      if (this.last < this.first || leftBehind) {
        const turns = await this.#fetch({});
        this.#turns.replaceChildren(...turns.children);
        Object.assign(this, bounds(turns));
        pair(this.#turns);
      } else if (following && !this.hasEnd) {
        await this.#extend(this.#later);
      }
      await this.#fill();
    });
  }

  /** Runs changes one at a time, in order. */
  #queue(change) {
    const done = this.#work.then(change);
    this.#work = done.catch(() => {});
    return done;
  }

  async #fill() {
    this.#showEdges();
    for (let fetches = 0; fetches < MOST_FETCHES; fetches++) {
      const edge = [this.#later, this.#earlier].find(isNear);
      if (!edge) return;
      await this.#extend(edge);
    }
  }

  async #extend(edge) {
    if (edge === this.#later) {
      const turns = await this.#fetch({ first: this.last + 1 });
      const { last, count } = bounds(turns);
      this.#turns.append(...turns.children);
      Object.assign(this, { last: Math.max(last, this.last), count });
      pair(this.#turns);
      this.#showEdges();
    } else if (!edge.hidden) {
      const turns = await this.#fetch({ last: this.first - 1 });
      const below = document.documentElement.scrollHeight - scrollY;
      this.first = bounds(turns).first;
      this.#turns.prepend(...turns.children);
      pair(this.#turns);
      this.#showEdges();
      scrollTo(0, document.documentElement.scrollHeight - below);
    }
  }

  async #fetch(place) {
    const query = new URLSearchParams({ id: this.thread, ...place });
    if (new URLSearchParams(location.search).get("events")) query.set("events", "1");
    return (await fetchFragment(`turns?${query}`)).firstElementChild;
  }

  #removeFrom(seq) {
    for (const element of this.#turns.querySelectorAll("[data-seq]")) {
      if (Number(element.dataset.seq) >= seq) element.remove();
    }
    this.last = seq - 1;
  }

  #showEdges() {
    this.#earlier.hidden = this.first <= Number(this.#root.dataset.floor);
    this.#later.hidden = this.hasEnd;
  }
}

function bounds({ dataset }) {
  return { first: Number(dataset.first), last: Number(dataset.last), count: Number(dataset.count) };
}

function isNear(edge) {
  const { top } = edge.getBoundingClientRect();
  return !edge.hidden && top > -LOOK_AHEAD_PX && top < innerHeight + LOOK_AHEAD_PX;
}
