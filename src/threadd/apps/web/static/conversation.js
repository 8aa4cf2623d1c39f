// The conversation page: opens at its place, follows the thread, and works the controls.

import { parameter, setParameters } from "./address.js";
import { Find } from "./find.js";
import { follow } from "./live.js";
import { morph } from "./morph.js";
import { report } from "./notice.js";
import {
  goToAddress,
  keepPlace,
  queueMove,
  rangeInView,
  reflow,
  select,
  stayAt,
  travel,
} from "./place.js";
import { parse } from "./server.js";
import { Transcript } from "./transcript.js";

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const transcript = new Transcript(main.querySelector(".transcript"), (alter) =>
  keepPlace(() => {
    alter();
    explainMissingTurn();
  }),
);

function explainMissingTurn() {
  const wanted = Number(parameter("at") || parameter("from"));
  const [seq, count] = [wanted, transcript.count].map((number) => number.toLocaleString("en"));
  byId("missing").textContent = `There is no turn ${seq}. The thread has ${count}.`;
  // To read from just after the last turn, where a draft is, asks for nothing that is missing.
  byId("missing").hidden = wanted <= transcript.count + (parameter("at") ? 0 : 1);
}

/** Goes to the turn `at` or `from`, or else to the end. */
function goTo({ at, from } = {}) {
  return travel({ at, from }, (arrive) =>
    transcript.open({ first: at ?? from }, () => {
      arrive();
      find.showTally().catch(report);
    }),
  );
}

/** Shows the same place again, after a change to how turns are shown. */
function redisplay() {
  reconnect();
  return transcript.open(rangeInView());
}

function showPlain(isOn) {
  return reflow(() => {
    keepPlace(() => main.classList.toggle("plain", isOn));
    return redisplay();
  });
}

function unfold(isOn) {
  keepPlace(() => {
    for (const fold of main.querySelectorAll("details")) fold.open = isOn;
  });
  reconnect();
}

async function apply({ count, rewritten, html }) {
  if (count !== undefined) {
    const hasNewTurns = rewritten || count !== transcript.count;
    await (rewritten ? transcript.open(rangeInView()) : transcript.grow(count, !rangeInView()));
    if (hasNewTurns) find.recount();
  }
  keepPlace(() => {
    for (const [id, content] of Object.entries(html)) morph(byId(id), parse(content));
  });
}

explainMissingTurn();
goToAddress();
transcript.extendOnScroll();
const reconnect = follow(transcript.thread, transcript.cursor, apply);
const find = new Find(transcript.thread, { goTo, redisplay });

document.addEventListener("click", (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  const { target } = event;
  if (target.closest("main summary")) return stayAt(target.closest("summary"));
  if (target.matches(".own")) select(target);
  else if (target === byId("to-start")) queueMove(() => goTo({ from: 1 }));
  else if (target === byId("to-end")) queueMove(() => goTo());
  else return;
  event.preventDefault();
});

// Text that is being selected must not scroll away as a draft grows.
document.addEventListener("selectionchange", () => {
  const { isCollapsed, anchorNode } = getSelection();
  if (!isCollapsed && main.contains(anchorNode) && !rangeInView()) stayAt();
});

for (const button of document.querySelectorAll("#side [aria-pressed]")) {
  button.addEventListener("click", () => {
    const isOn = !parameter(button.name);
    button.ariaPressed = String(isOn);
    setParameters({ [button.name]: Number(isOn) });
    if (button.name === "unfold") unfold(isOn);
    else if (button.name === "plain") showPlain(isOn).catch(report);
    else redisplay().catch(report);
  });
}

byId("show-facts").addEventListener("click", ({ target }) => {
  target.ariaExpanded = String(byId("side").classList.toggle("shown"));
});
