// The back end: routes that any runtime with fetch can serve.

import {
  convertToModelMessages,
  createUIMessageStream,
  createUIMessageStreamResponse,
  isStepCount,
  type LanguageModel,
  streamText,
  tool,
  toUIMessageStream,
  type UIMessage,
} from "ai";
import { Hono } from "hono";
import { getCookie, setCookie } from "hono/cookie";
import { type Client, InvalidInput, NotFound } from "threadd";
import { ChatStore, type Run } from "threadd/ai-sdk";
import { z } from "zod";

const tools = {
  tide: tool({
    description: "The time of the next high tide in a harbour",
    inputSchema: z.object({ harbour: z.string() }),
    execute: ({ harbour }) => ({ harbour, high: "06:12" }),
  }),
};

type Tide = { input: { harbour: string }; output: { harbour: string; high: string } };
export type Message = UIMessage<never, { progress: string }, { tide: Tide }>;

/** `address` is the URL at which a browser reaches the daemon. */
export function routes(db: Client, address: string, model: LanguageModel) {
  const app = new Hono<{ Variables: { chats: ChatStore<Message> } }>();

  // A real app takes the user from its own sign-in.
  app.use(async (c, next) => {
    const user = getCookie(c, "visitor") || crypto.randomUUID();
    setCookie(c, "visitor", user, { httpOnly: true, sameSite: "Lax" });
    c.set("chats", new ChatStore(db, { user }));
    await next();
  });

  app.post("/api/chat", async (c) => {
    const stream = await c.var.chats.reply(await c.req.json(), (run) => answer(model, run));
    return createUIMessageStreamResponse({ stream });
  });

  app.get("/api/chat/:id/stream", async (c) => {
    const stream = await c.var.chats.resume(c.req.param("id"));
    return stream ? createUIMessageStreamResponse({ stream }) : c.body(null, 204);
  });

  app.post("/api/chat/:id/stop", async (c) => {
    await c.var.chats.stop(c.req.param("id"));
    return c.body(null, 204);
  });

  // The page reads and watches its chat in the daemon, with a token that reaches nothing else.
  app.post("/api/chat/:id/token", async (c) => {
    const chat = await c.var.chats.open(c.req.param("id"));
    const { secret } = await db.mintToken({ threadId: chat.id, ttlMs: 600_000 });
    return c.json({ address, namespace: db.namespace, token: secret });
  });

  app.onError((error, c) => {
    if (error instanceof NotFound) return c.text("There is no such chat.", 404);
    if (error instanceof InvalidInput || error instanceof SyntaxError) {
      return c.text(error.message, 400);
    }
    console.error(error);
    return c.text("An error occurred.", 500);
  });
  return app;
}

function answer(model: LanguageModel, { messages, abortSignal, onStepEnd }: Run<Message>) {
  return createUIMessageStream<Message>({
    async execute({ writer }) {
      const progress = (data: string) => writer.write({ type: "data-progress", id: "1", data });
      progress("Working");
      const { stream } = streamText({
        model,
        tools,
        stopWhen: isStepCount(5),
        // A reply that was stopped may end with a call that has no result.
        messages: await convertToModelMessages(messages, { ignoreIncompleteToolCalls: true }),
        abortSignal,
        onStepEnd,
        onEnd: () => progress("Done"),
      });
      writer.merge(toUIMessageStream({ stream, tools }));
    },
  });
}
