// Joins what belongs together, and may arrive in different windows: each tool result with its
// call, and the turns of one reply.

export function join(turns) {
  pair(turns);
  hideRepeatedHeaders(turns);
}

function pair(turns) {
  // Ids repeat in real transcripts, and some formats have none.
  const waiting = new Map();
  for (const fold of turns.querySelectorAll(".call, .result")) {
    const id = fold.dataset.call;
    const calls = waiting.get(id) ?? [];
    if (fold.matches(".call")) {
      const beside = calls.filter((call) => call.closest(".turn") === fold.closest(".turn"));
      waiting.set(id, [...beside, fold]);
    } else {
      const call = calls.find((call) => !call.querySelector(".answer:not(.interim)"));
      if (call) move(fold, call);
    }
  }
}

function move(result, call) {
  const turn = result.closest(".turn");
  const outcomes = outcomesAfter(result);
  call.querySelector(".inside").append(result.querySelector(".answer"));
  call.open ||= result.open;
  result.remove();
  const place = (pieces) => {
    for (const piece of pieces) piece.dataset.seq = turn.dataset.seq;
    (outcomesAfter(call).at(-1) ?? call).after(...pieces);
  };
  place(outcomes);
  if (turn.querySelector(".content > *, .replaces")) return;
  const notes = turn.querySelector(".notes");
  notes?.classList.add("outcome");
  place(notes ? [notes] : []);
  turn.remove();
}

/** A result's pictures and notes, which stand after its fold so that they are always in view. */
function outcomesAfter(fold) {
  const next = fold.nextElementSibling;
  return next?.matches(".outcome") ? [next, ...outcomesAfter(next)] : [];
}

function hideRepeatedHeaders(turns) {
  let shown;
  for (const turn of turns.children) {
    const { author, model, replacedBy } = turn.dataset;
    const isSame =
      shown?.author === author &&
      shown.replacedBy === replacedBy &&
      (!model || shown.model === model);
    const continues = isSame && turn.matches(".agent + .agent");
    turn.classList.toggle("continued", continues);
    if (!continues) shown = turn.dataset;
  }
}
