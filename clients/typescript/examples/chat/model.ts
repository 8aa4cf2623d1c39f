// A stand-in for a model, so that the example needs no key. It calls a tool, and then answers.

import { MockLanguageModelV4 } from "ai/test";

type Call = Parameters<MockLanguageModelV4["doStream"]>[0];
type Result = Awaited<ReturnType<MockLanguageModelV4["doStream"]>>;
type Part = Result["stream"] extends ReadableStream<infer Each> ? Each : never;

const usage = {
  inputTokens: { total: 30, noCache: 10, cacheRead: 20, cacheWrite: 0 },
  outputTokens: { total: 5, text: 5, reasoning: 0 },
};

/** `pause` is awaited before each word. */
export function standIn(pause: () => Promise<void>): MockLanguageModelV4 {
  async function* parts({ prompt }: Call): AsyncGenerator<Part> {
    if (prompt.at(-1)?.role === "user") {
      const input = JSON.stringify({ harbour: "Newlyn" });
      yield { type: "tool-call", toolCallId: crypto.randomUUID(), toolName: "tide", input };
      yield { type: "finish", finishReason: { unified: "tool-calls", raw: undefined }, usage };
      return;
    }
    const [asked] = prompt.findLast((message) => message.role === "user")!.content;
    const text = `You asked: ${asked?.type === "text" ? asked.text : ""} High tide is at 06:12.`;
    yield { type: "text-start", id: "1" };
    for (const delta of text.split(/(?= )/)) {
      await pause();
      yield { type: "text-delta", id: "1", delta };
    }
    yield { type: "text-end", id: "1" };
    yield { type: "finish", finishReason: { unified: "stop", raw: undefined }, usage };
  }

  const doStream = async (call: Call) => {
    const source = parts(call);
    const stream = new ReadableStream<Part>({
      async pull(controller) {
        const { done, value } = await source.next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
    });
    return { stream };
  };
  return new MockLanguageModelV4({ provider: "example", modelId: "stand-in", doStream });
}
