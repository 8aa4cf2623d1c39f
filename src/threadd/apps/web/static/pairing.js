// Moves each tool result into the fold of its call. They may arrive in different windows.

export function pair(turns) {
  // Ids repeat in real transcripts, and some formats have none.
  const waiting = new Map();
  for (const fold of turns.querySelectorAll(".call:not(:has(.answer)), .result")) {
    const id = fold.dataset.call;
    if (fold.matches(".call")) {
      const turn = fold.closest(".turn");
      const beside = (waiting.get(id) ?? []).filter((call) => call.closest(".turn") === turn);
      waiting.set(id, [...beside, fold]);
    } else {
      const call = waiting.get(id)?.shift();
      if (call) move(fold, call);
    }
  }
}

function move(result, call) {
  const turn = result.closest(".turn");
  const answer = result.querySelector(".answer");
  answer.classList.toggle("failed", result.matches(".failed"));
  answer.append(turn.querySelector(":scope > footer").cloneNode(true));
  call.querySelector(".inside").append(answer);
  call.open ||= result.open;
  result.remove();
  if (!turn.querySelector(".content > *")) turn.remove();
}
