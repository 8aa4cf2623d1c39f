// Resumes a reply for a browser that did not ask for it, or that lost its connection.

import type { UIMessage, UIMessageChunk } from "ai";

import type { Thread } from "../thread.js";
import type { Watch } from "../watch.js";
import { chunksOf, gather, streamOf } from "./chunks.js";
import { DraftReader } from "./drafts.js";
import { History } from "./history.js";

type Chunks = ReadableStream<UIMessageChunk>;

/** The reply that the lease's holder writes, for a browser that had the history at `head`. */
export async function follow(chat: Thread, head: string): Promise<Chunks | null> {
  const events = await chat.watch();
  let following = false;
  try {
    // The lease may have ended before the watch began, which would then wait for good.
    following = (await chat.info()).isRunning;
  } finally {
    if (!following) events.close();
  }
  if (!following) return replayIfMissed(chat, head);
  return streamOf(untilSaved(chat, events, head), () => events.close());
}

/** The last message, if it is a reply and the history has changed since `head`. */
export async function replayIfMissed(chat: Thread, head: string): Promise<Chunks | null> {
  const reply = replySince(await History.read(chat), head);
  return reply ? streamOf([...(await chunksOf(reply)), { type: "finish" }]) : null;
}

async function* untilSaved(
  chat: Thread,
  events: Watch,
  head: string,
): AsyncGenerator<UIMessageChunk, void> {
  const seen: UIMessageChunk[] = [];
  let draft: DraftReader | undefined;
  let ending: string | undefined;
  for await (const { kind } of events) {
    if (kind.case === "leaseChanged" && kind.value.change !== "acquired") {
      ending = kind.value.change;
      break;
    }
    if (kind.case !== "draftGrew") continue;
    draft ??= new DraftReader(kind.value.draftId);
    if (draft.id !== kind.value.draftId) continue;
    const news: UIMessageChunk[] = [];
    for (const chunk of draft.read(kind.value)) gather(news, chunk);
    // `useChat` builds a resumed message from nothing, so a continued one must come whole.
    if (draft.begun && !seen.length) news.unshift(...(await chunksOf(draft.begun)));
    for (const chunk of news) gather(seen, chunk);
    yield* news;
  }

  if (ending === "preempted") yield { type: "abort" };
  if (ending === "lapsed") yield { type: "error", errorText: "The reply was interrupted." };
  if (ending !== "released") return;
  // The draft may have lacked something, or have come from another kind of program.
  const history = await History.read(chat);
  const id = draft?.begun?.id;
  const reply = id ? history.messages.find((each) => each.id === id) : replySince(history, head);
  if (!reply) return;
  yield* await chunksOf(reply, seen);
  if (!seen.some(({ type }) => type === "finish")) yield { type: "finish" };
}

function replySince(history: History, head: string): UIMessage | undefined {
  const last = history.messages.at(-1);
  return history.head !== head && last?.role === "assistant" ? last : undefined;
}
