// The real `Chat` of @ai-sdk/react, talking to a ChatStore through the SDK's own transport.

import { Chat } from "@ai-sdk/react";
import * as ai from "ai";
import { MockLanguageModelV4 } from "ai/test";
import type { ChatStore, Generate } from "threadd/ai-sdk";

type Result = Awaited<ReturnType<MockLanguageModelV4["doStream"]>>;
type Part = Result["stream"] extends ReadableStream<infer Each> ? Each : never;
/** What a model says in one step. It waits at a promise, and fails at an error. */
type Step = (Part | Part[] | Promise<unknown> | Error)[];

type TabOptions = ConstructorParameters<typeof Chat<ai.UIMessage>>[0] & { lastOnly?: boolean };

const inputSchema = ai.jsonSchema({ type: "object" });
const tools: ai.ToolSet = {
  tide: ai.tool({ inputSchema, execute: () => ({ high: "06:12" }) }),
  radar: ai.tool({ inputSchema, execute: (): unknown => Promise.reject(new Error("It is down.")) }),
  almanac: ai.dynamicTool({ inputSchema, execute: () => ["neap"] }),
  book: ai.tool({ inputSchema, execute: () => "Berth 7" }),
  /** The browser runs this one. */
  locate: ai.tool({ inputSchema }),
};
const usage = {
  inputTokens: { total: 30, noCache: 10, cacheRead: 20, cacheWrite: 0 },
  outputTokens: { total: 5, text: 5, reasoning: 0 },
};

export const begin = (id = "t"): Part => ({ type: "text-start", id });
export const more = (delta: string, id = "t"): Part => ({ type: "text-delta", id, delta });
export const end = (id = "t"): Part => ({ type: "text-end", id });
export const say = (text: string): Part[] => [begin(), more(text), end()];

export function call(toolName: string): Part[] {
  const [id, input] = [crypto.randomUUID(), '{"harbour":"Newlyn"}'];
  return [
    { type: "tool-input-start", id, toolName },
    { type: "tool-input-delta", id, delta: input.slice(0, 14) },
    { type: "tool-input-delta", id, delta: input.slice(14) },
    { type: "tool-input-end", id },
    { type: "tool-call", toolCallId: id, toolName, input },
  ];
}

export function gate(): { opened: Promise<void>; open: () => void } {
  let open!: () => void;
  return { opened: new Promise((resolve) => (open = resolve)), open };
}

export async function until(condition: () => unknown): Promise<void> {
  while (!(await condition())) await new Promise((resolve) => setTimeout(resolve, 5));
}

export function plain<T>(value: T): T {
  return JSON.parse(JSON.stringify(value));
}

export function textsOf(messages: ai.UIMessage[]): string[] {
  return messages.map(({ parts }) => parts.map((p) => (p.type === "text" ? p.text : "")).join(""));
}

/** The routes of an app with one chat, whose model takes its steps from a script. */
export class App {
  readonly steps: Step[] = [];
  readonly model = new MockLanguageModelV4({
    provider: "acme.chat",
    modelId: "small",
    doStream: async () => ({ stream: streamOf(this.steps.shift()!) }),
  });
  /** Chunks that the app writes before the model's. */
  extras: ai.UIMessageChunk[] = [];

  constructor(
    readonly chats: ChatStore,
    readonly id: string = crypto.randomUUID(),
  ) {}

  generate: Generate = ({ messages, abortSignal, onStepEnd }) =>
    ai.createUIMessageStream({
      execute: async ({ writer }) => {
        for (const chunk of this.extras.splice(0)) writer.write(chunk);
        const { stream } = ai.streamText({
          model: this.model,
          tools,
          toolApproval: { book: "user-approval" },
          stopWhen: ai.isStepCount(9),
          messages: await ai.convertToModelMessages(messages, { ignoreIncompleteToolCalls: true }),
          onError: () => {},
          ...{ abortSignal, onStepEnd },
        });
        const messageMetadata = ({ part }: { part: { type: string } }) =>
          part.type === "finish" ? { finished: true } : undefined;
        writer.merge(ai.toUIMessageStream({ stream, tools, sendSources: true, messageMetadata }));
      },
    });

  async stored(): Promise<ai.UIMessage[]> {
    return (await this.chats.load(this.id)).messages;
  }

  /** A tab that has loaded the chat. */
  async tab(init: TabOptions = {}): Promise<Chat<ai.UIMessage>> {
    const { messages, head } = await this.chats.load(this.id);
    const transport = new ai.DefaultChatTransport({
      prepareSendMessagesRequest: ({ id, messages, trigger, messageId }) => {
        const sent = init.lastOnly ? { message: messages.at(-1) } : { messages };
        return { body: { id, trigger, messageId, ...sent } };
      },
      fetch: async (_, request) => {
        const stream = request?.body
          ? await this.chats.reply(JSON.parse(String(request.body)), this.generate)
          : await this.chats.resume(this.id, { head });
        if (!stream) return new Response(null, { status: 204 });
        return ai.createUIMessageStreamResponse({ stream });
      },
    });
    return new Chat({ id: this.id, messages, transport, ...init });
  }
}

function streamOf(step: Step): ReadableStream<Part> {
  const parts = step.flat();
  const calls = parts.some((part) => "type" in part && part.type === "tool-call");
  const finishReason = { unified: calls ? "tool-calls" : "stop", raw: undefined } as const;
  parts.push({ type: "finish", finishReason, usage });
  return new ReadableStream({
    async pull(controller) {
      while (parts[0] instanceof Promise) await parts.shift();
      const part = parts.shift() as Part | Error | undefined;
      if (!part) controller.close();
      else controller.enqueue(part instanceof Error ? { type: "error", error: part } : part);
    },
  });
}
