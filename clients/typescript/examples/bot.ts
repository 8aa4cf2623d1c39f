// A conduit that answers whatever a user says in a Slack thread, until the thread is deleted.
//
//     node dist/examples/bot.js 1712345678.000100

import { connect, native, textOf, type Thread } from "threadd";

async function answer(chat: Thread): Promise<void> {
  const lease = await chat.lock({ holder: "bot", waitMs: Infinity });
  const draft = chat.draft("bot");
  try {
    // Read under the lease: another bot may have answered while this one waited.
    const [last] = await chat.turns({ last: 1n }).all();
    if (last?.role !== "user") return;
    // A real bot would send chat.context() to a model, and pass it lease.signal.
    const content = `You said: ${textOf(last)}`;
    for (const word of content.split(/(?= )/)) await draft.text(word);
    await chat.append({ ...native("openai-chat", { role: "assistant", content }), author: "bot" });
  } finally {
    await draft.close();
    await lease.release();
  }
}

const [timestamp] = process.argv.slice(2);
if (!timestamp) {
  console.error("usage: bot THREAD_TS");
  process.exit(2);
}

const db = await connect();
try {
  const chat = await db.getBy({ key: "slack.thread_ts", value: timestamp, create: true });
  // The cursor leaves no gap between what is read and what is watched.
  const { turns, cursor } = await chat.read({ last: 1n });
  if (turns[0]?.role === "user") await answer(chat);
  for await (const { kind } of await chat.watch({ cursor })) {
    if (kind.case === "appended" && kind.value.turns.at(-1)?.role === "user") await answer(chat);
  }
} finally {
  await db.close();
}
