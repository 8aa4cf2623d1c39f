// Carries a reply's chunks in a draft. Prose, thinking and tool calls travel as the deltas that
// every watcher knows, and all other chunks as data.

import type { UIMessage, UIMessageChunk } from "ai";

import type { Draft } from "../draft.js";
import type * as v1 from "../generated/v1.js";
import type { Init } from "../requests.js";
import { sleep } from "../timing.js";
import { gather } from "./chunks.js";

/** The first delta: the message as it was before this reply added to it. */
const BEGUN = "ai-sdk.begun";
const CHUNK = "ai-sdk.chunk";
/** Stands for a chunk that is too large for a draft. */
const OMITTED = "ai-sdk.omitted";

// Tokens that come within this time share a call and a delta, so a long reply fits in a draft.
const PAUSE_MS = 25;
// A Publish takes 1 MiB, and a character at most three bytes.
const CALL_CHARACTERS = 300_000;
const DELTA_OVERHEAD = 100;

type Delta = Init<typeof v1.DeltaSchema>;

/** A plain delta has no id, so both ends remember the text and the reasoning last named. */
class Current {
  text?: string;
  reasoning?: string;

  note(chunk: UIMessageChunk): void {
    if (chunk.type === "text-start" || chunk.type === "text-delta") this.text = chunk.id;
    if (chunk.type === "reasoning-start" || chunk.type === "reasoning-delta") {
      this.reasoning = chunk.id;
    }
  }
}

/** Publishes chunks without making the model wait. It is best effort, as drafts are. */
export class DraftWriter {
  readonly #draft: Draft;
  readonly #current = new Current();
  readonly #waiting: UIMessageChunk[] = [];
  /** The ids of the tool calls that have begun. */
  readonly #calls = new Set<string>();
  #sending: Promise<void>;

  constructor(draft: Draft, begun: UIMessage) {
    this.#draft = draft;
    this.#sending = this.#publish([data(BEGUN, begun)]);
  }

  write(chunk: UIMessageChunk): void {
    if (!this.#waiting.length) this.#sending = this.#sending.then(() => this.#sendWaiting());
    gather(this.#waiting, chunk);
  }

  /** Resolves when watchers have been sent all that was written. */
  flush(): Promise<void> {
    return this.#sending;
  }

  async #sendWaiting(): Promise<void> {
    const deltas = this.#waiting.splice(0).flatMap((chunk) => [...this.#encode(chunk)]);
    await Promise.all([this.#publish(deltas), sleep(PAUSE_MS)]);
  }

  async #publish(deltas: Delta[]): Promise<void> {
    const calls: Delta[][] = [];
    let room = 0;
    for (let delta of deltas) {
      if (sizeOf(delta) > CALL_CHARACTERS) delta = data(OMITTED, null);
      if (sizeOf(delta) > room) {
        calls.push([]);
        room = CALL_CHARACTERS;
      }
      calls.at(-1)!.push(delta);
      room -= sizeOf(delta);
    }
    // A draft fails only if the lease or the thread is gone, which the reply also finds out.
    for (const call of calls) await this.#draft.publish(...call).catch(() => {});
  }

  *#encode(chunk: UIMessageChunk): Generator<Delta> {
    if ((chunk.type === "text-delta" || chunk.type === "reasoning-delta") && isWhole(chunk.delta)) {
      const kind = chunk.type === "text-delta" ? "text" : "reasoning";
      if (chunk.id !== this.#current[kind] || chunk.providerMetadata) {
        yield data(CHUNK, { ...chunk, delta: "" });
      }
      yield { kind: { case: kind, value: chunk.delta } };
    } else if (chunk.type === "tool-input-delta" && isWhole(chunk.inputTextDelta)) {
      yield toolCall({ id: chunk.toolCallId, arguments: chunk.inputTextDelta });
    } else {
      yield data(CHUNK, chunk);
      // A delta with a name is only for other watchers.
      if ("toolName" in chunk && !this.#calls.has(chunk.toolCallId)) {
        this.#calls.add(chunk.toolCallId);
        const whole = "input" in chunk ? JSON.stringify(chunk.input) : "";
        yield toolCall({ id: chunk.toolCallId, name: chunk.toolName, arguments: whole });
      }
    }
    this.#current.note(chunk);
  }
}

/** Gives back the chunks of one draft, for as long as none is missing. */
export class DraftReader {
  readonly id: string;
  /** Absent if the draft's start was missed, or if another kind of program writes it. */
  begun?: UIMessage;
  readonly #current = new Current();
  #offset = 0n;
  #broken = false;

  constructor(id: string) {
    this.id = id;
  }

  *read({ offset, deltas }: v1.DraftGrew): Generator<UIMessageChunk> {
    if (offset > this.#offset) this.#broken = true;
    // After a broken connection or a restart, a draft comes again from its start.
    for (const { kind } of deltas.slice(Number(this.#offset - offset))) {
      if (this.#broken) return;
      if (this.#offset++ === 0n) {
        if (kind.case === "data" && kind.value.kind === BEGUN) {
          this.begun = JSON.parse(kind.value.value);
        }
        this.#broken = !this.begun;
      } else if (kind.case === "text" || kind.case === "reasoning") {
        yield { type: `${kind.case}-delta`, id: this.#current[kind.case]!, delta: kind.value };
      } else if (kind.case === "toolCall" && !kind.value.name) {
        const { id: toolCallId, arguments: inputTextDelta } = kind.value;
        yield { type: "tool-input-delta", toolCallId, inputTextDelta };
      } else if (kind.case === "data" && kind.value.kind === CHUNK) {
        const chunk: UIMessageChunk = JSON.parse(kind.value.value);
        this.#current.note(chunk);
        yield chunk;
      } else if (kind.case === "data") {
        this.#broken = true;
      }
    }
  }
}

function data(kind: string, value: unknown): Delta {
  return { kind: { case: "data", value: { kind, value: JSON.stringify(value) } } };
}

function toolCall(value: Init<typeof v1.ToolCallSchema>): Delta {
  return { kind: { case: "toolCall", value } };
}

function sizeOf(delta: Delta): number {
  return JSON.stringify(delta).length + DELTA_OVERHEAD;
}

/** A model may send half of an emoji, which JSON can carry and protobuf cannot. */
function isWhole(text: string): boolean {
  return !/\p{Surrogate}/u.test(text);
}
