// The Find field: counts the turns that match, and steps through them in the thread's order.

import { parameter, route, setParameters } from "./address.js";
import { report } from "./notice.js";
import { queueMove, rangeInView } from "./place.js";
import { fetchText } from "./server.js";

const form = document.getElementById("find");
const { q: field } = form.elements;
const format = (number) => number.toLocaleString("en");

export class Find {
  #thread;
  #page;
  #matches = Promise.resolve({ seqs: [] });

  /** `page` has goTo(place), and redisplay() for when the words to mark have changed. */
  constructor(thread, page) {
    this.#thread = thread;
    this.#page = page;
    field.addEventListener("input", () => field.value || this.#queueStep(0));
    field.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      this.#queueStep(event.shiftKey ? -1 : 1);
    });
    for (const button of form.querySelectorAll("button")) {
      button.addEventListener("click", () => this.#queueStep(Number(button.value)));
    }
    this.recount();
  }

  /** Searches again, as the query or the thread has changed. */
  recount() {
    this.#matches = parameter("q")
      ? fetchText(route("matches", this.#thread)).then(JSON.parse)
      : Promise.resolve({ seqs: [] });
    this.showTally().catch(report);
  }

  #queueStep(direction) {
    const query = field.value;
    queueMove(() => this.#step(query, direction));
  }

  async #step(query, direction) {
    const isNew = query !== parameter("q");
    if (isNew) {
      setParameters({ q: query, mark: "" });
      this.recount();
      await this.#page.redisplay();
    }
    const { seqs } = await this.#matches;
    if (!seqs.length) return;
    // From the turn that is singled out, go on. From anywhere else, what is in view comes first.
    const current = isNew ? 0 : Number(parameter("at"));
    const { first, last } = rangeInView() ?? { first: Infinity, last: Infinity };
    const at =
      direction > 0
        ? (seqs.find((seq) => seq >= (current ? current + 1 : first)) ?? seqs[0])
        : (seqs.findLast((seq) => seq <= (current ? current - 1 : last)) ?? seqs.at(-1));
    await this.#page.goTo({ at });
  }

  async showTally() {
    const matches = this.#matches;
    const { seqs, capped } = await matches;
    if (matches !== this.#matches) return;
    const number = seqs.indexOf(Number(parameter("at"))) + 1;
    const turns = `${format(seqs.length)} ${seqs.length === 1 ? "turn" : "turns"}`;
    const tally = `${number ? `${format(number)} of ` : ""}${capped ? "the best " : ""}${turns}`;
    form.querySelector("output").value = seqs.length ? tally : parameter("q") && "No matches";
  }
}
