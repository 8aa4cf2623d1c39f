import type { LanguageModelUsage, UIMessage, UIMessageChunk } from "ai";

import { invalid } from "../errors.js";
import type { Lease } from "../lease.js";
import type { Thread } from "../thread.js";
import { onAbort, unlessAborted } from "../timing.js";
import { assemble, gather } from "./chunks.js";
import { DraftReader, DraftWriter } from "./drafts.js";
import { saveReply, type Spending } from "./history.js";
import { asJson } from "./messages.js";

const NOT_CHUNKS = "reply's function must return UI chunks, as toUIMessageStream gives them";

interface Step {
  model: { provider: string; modelId: string };
  usage: LanguageModelUsage;
}

/** What a model call is given. The last two are options of `streamText`. */
export interface Run<Message extends UIMessage = UIMessage> {
  /** The chat as it is stored, with what the request added. */
  messages: Message[];
  /** Aborts when the reply is stopped, and not when its browser goes away. */
  abortSignal: AbortSignal;
  /** Records the step's model and tokens on the reply's turn. */
  onStepEnd: (step: Step) => void;
}

/** Calls the model, and gives what `toUIMessageStream` or `createUIMessageStream` returns. */
export type Generate<Message extends UIMessage = UIMessage> = (
  run: Run<Message>,
) => ReadableStream<UIMessageChunk> | PromiseLike<ReadableStream<UIMessageChunk>>;

/** A reply that this program writes, under the chat's lease. */
export class Reply {
  /** For the browser that asked. It closes once the reply is saved. */
  readonly stream: ReadableStream<UIMessageChunk>;
  readonly #chat: Thread;
  readonly #lease: Lease;
  readonly #begun: UIMessage;
  readonly #onError: (error: unknown) => string;
  readonly #chunks: UIMessageChunk[] = [];
  #asker?: ReadableStreamDefaultController<UIMessageChunk>;
  #spending?: Spending;

  constructor(chat: Thread, lease: Lease, begun: UIMessage, onError: (error: unknown) => string) {
    this.#chat = chat;
    this.#lease = lease;
    this.#begun = asJson(begun);
    this.#onError = onError;
    this.stream = new ReadableStream({
      start: (controller) => void (this.#asker = controller),
      cancel: () => (this.#asker = undefined),
    });
  }

  /** Runs the model to its end, saves the reply, and releases the lease. Failures become chunks. */
  async make<Message extends UIMessage>(
    messages: Message[],
    generate: Generate<Message>,
  ): Promise<void> {
    const { signal } = this.#lease;
    const draft = this.#chat.draft();
    const watchers = new DraftWriter(draft, this.#begun);
    const emit = (chunk: UIMessageChunk) => {
      gather(this.#chunks, chunk);
      watchers.write(chunk);
      this.#asker?.enqueue(chunk);
    };
    const report = (error: unknown) => {
      if (!signal.aborted) emit({ type: "error", errorText: this.#onError(error) });
    };
    try {
      emit({ type: "start", messageId: this.#begun.id });
      await this.#generate(messages, generate, emit).catch(report);
      await watchers.flush();
      // If the lease was taken, whoever took it has saved the reply so far.
      await this.#save().catch(report);
      if (signal.aborted) emit({ type: "abort" });
      await watchers.flush();
    } finally {
      await draft.close().catch(() => {});
      await this.#lease.release().catch(() => {});
      this.#asker?.close();
    }
  }

  async #generate<Message extends UIMessage>(
    messages: Message[],
    generate: Generate<Message>,
    emit: (chunk: UIMessageChunk) => void,
  ): Promise<void> {
    const abortSignal = this.#lease.signal;
    const onStepEnd = (step: Step) => void (this.#spending = withStep(this.#spending, step));
    const made = Promise.resolve(generate({ messages, abortSignal, onStepEnd }));
    const reader = (await unlessAborted(made, abortSignal))?.getReader?.();
    if (!reader) throw invalid(NOT_CHUNKS);
    const cancel = (reason?: unknown) => void reader.cancel(reason).catch(() => {});
    const unlink = onAbort(abortSignal, cancel);
    try {
      for (let next; !(next = await reader.read()).done;) {
        const chunk = asJson(next.value);
        // The stream of `streamText` itself looks alike, but would be saved as "undefined".
        if (chunk.type === "text-delta" && chunk.delta === undefined) throw invalid(NOT_CHUNKS);
        // Under another id, the browser would take the rest for another message.
        emit(chunk.type === "start" ? { ...chunk, messageId: this.#begun.id } : chunk);
      }
    } finally {
      unlink();
      cancel();
    }
  }

  async #save(): Promise<void> {
    const message = await assemble(this.#begun, this.#chunks);
    await saveReply(this.#chat, this.#begun, message, this.#spending);
  }
}

/** Takes the lease from a reply that is being written, and saves as much of it as its draft has. */
export async function takeOver(chat: Thread): Promise<Lease> {
  const events = await chat.watch();
  let lease: Lease | undefined;
  try {
    lease = await chat.lock({ preempt: true });
    let draft: DraftReader | undefined;
    let chunks: UIMessageChunk[] = [];
    for await (const { kind } of events) {
      if (kind.case === "leaseChanged" && kind.value.fence === lease.fence) break;
      if (kind.case === "draftEnded" && kind.value.cause === "appended") draft = undefined;
      if (kind.case !== "draftGrew") continue;
      if (draft?.id !== kind.value.draftId) {
        [draft, chunks] = [new DraftReader(kind.value.draftId), []];
      }
      for (const chunk of draft.read(kind.value)) gather(chunks, chunk);
    }
    if (draft?.begun) await saveReply(chat, draft.begun, await assemble(draft.begun, chunks));
    return lease;
  } catch (error) {
    events.close();
    await lease?.release().catch(() => {});
    throw error;
  }
}

/** The SDK's count of input tokens includes those of the cache, and threadd's does not. */
function withStep(earlier: Spending | undefined, { model, usage }: Step): Spending {
  const { cacheReadTokens = 0, cacheWriteTokens = 0, noCacheTokens } = usage.inputTokenDetails;
  const { inputTokens = 0, outputTokens = 0 } = usage;
  const uncached = noCacheTokens ?? Math.max(inputTokens - cacheReadTokens - cacheWriteTokens, 0);
  const sum = (before: bigint | undefined, more: number) => (before ?? 0n) + BigInt(more);
  const before = earlier?.usage;
  return {
    model: model.modelId,
    // The SDK adds the API to the vendor's name, as in `anthropic.messages`.
    provider: model.provider.split(".")[0],
    usage: {
      inputTokens: sum(before?.inputTokens, uncached),
      outputTokens: sum(before?.outputTokens, outputTokens),
      cacheReadTokens: sum(before?.cacheReadTokens, cacheReadTokens),
      cacheWriteTokens: sum(before?.cacheWriteTokens, cacheWriteTokens),
      contextWindow: BigInt(inputTokens + outputTokens),
    },
  };
}
