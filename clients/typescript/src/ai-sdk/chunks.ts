// Makes a message of a stream's chunks, and chunks of a message.

import {
  type DynamicToolUIPart,
  getToolName,
  isToolUIPart,
  readUIMessageStream,
  type ToolUIPart,
  type UIMessage,
  type UIMessageChunk,
} from "ai";

import { alike, asJson, type Part } from "./messages.js";

type Tool = ToolUIPart | DynamicToolUIPart;

/** Adds a chunk to a list. One that only extends the last is joined to it, which saves much work. */
export function gather(chunks: UIMessageChunk[], chunk: UIMessageChunk): void {
  const last = chunks.at(-1);
  const field = chunk.type === "tool-input-delta" ? "inputTextDelta" : "delta";
  const [earlier, later] = [last, chunk].map((each): unknown => each && Reflect.get(each, field));
  const extendsLast =
    typeof earlier === "string" &&
    typeof later === "string" &&
    alike({ ...last, [field]: "" }, { ...chunk, [field]: "" });
  if (extendsLast) chunks[chunks.length - 1] = { ...chunk, [field]: earlier + later };
  else chunks.push(chunk);
}

/** The message that `useChat` makes of these chunks, when it starts from `begun`. */
export async function assemble(begun: UIMessage, chunks: UIMessageChunk[]): Promise<UIMessage> {
  // The SDK reports no message after a step's start, but does after another `start`.
  const all: UIMessageChunk[] = [...chunks, { type: "start", messageId: begun.id }];
  // The SDK changes both the message and the chunks.
  const snapshots = readUIMessageStream({ message: asJson(begun), stream: streamOf(asJson(all)) });
  let message = begun;
  for await (message of snapshots);
  return message;
}

/** The chunks that make the message, for a reader that has had the chunks `seen`. */
export async function chunksOf(
  message: UIMessage,
  seen: UIMessageChunk[] = [],
): Promise<UIMessageChunk[]> {
  const { id, metadata } = message;
  const shown = await assemble({ id, role: "assistant", parts: [] }, seen);
  const open = openIn(seen);
  const chunks: UIMessageChunk[] = seen.length ? [] : [{ type: "start", messageId: id }];
  for (const [index, part] of message.parts.entries()) {
    const had = shown.parts[index];
    const isOpen = (had?.type === "text" || had?.type === "reasoning") && had.state === "streaming";
    const openId = isOpen ? open.shift() : undefined;
    if (had && (had.type !== part.type || alike(had, part))) continue;
    chunks.push(...ofPart(part, had, openId ?? `part-${index}`));
  }
  if (!alike([shown.metadata], [metadata])) {
    chunks.push({ type: "message-metadata", messageMetadata: metadata });
  }
  return chunks;
}

/** A stream that takes from the source as it is read. */
export function streamOf<T>(
  source: Iterable<T> | AsyncIterable<T>,
  onCancel?: () => void,
): ReadableStream<T> {
  const items = (async function* () {
    yield* source;
  })();
  let cancelled = false;
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await items.next();
      if (cancelled) return;
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel() {
      cancelled = true;
      onCancel?.();
    },
  });
}

/** The ids of the texts and reasonings that have begun and not ended, in order. */
function openIn(chunks: UIMessageChunk[]): string[] {
  const open = new Map<string, string>();
  for (const chunk of chunks) {
    if (chunk.type === "reset-step") open.clear();
    const [, kind, edge] = /^(text|reasoning)-(start|end)$/.exec(chunk.type) ?? [];
    if (!kind) continue;
    const { id } = chunk as { id: string };
    if (edge === "start") open.set(kind + id, id);
    else open.delete(kind + id);
  }
  return [...open.values()];
}

function* ofPart(part: Part, had: Part | undefined, id: string): Generator<UIMessageChunk> {
  if (part.type === "text" || part.type === "reasoning") {
    const { type, text, state, providerMetadata } = part;
    const sofar = had as typeof part | undefined;
    if (sofar && sofar.state !== "streaming") return;
    if (!sofar) {
      if (type === "reasoning") id = part.id ?? id;
      yield { type: `${type}-start`, id, providerMetadata };
    }
    yield { type: `${type}-delta`, id, delta: text.slice(sofar?.text.length), providerMetadata };
    const citations = type === "text" && part.citations && { citations: part.citations };
    if (state !== "streaming") yield { type: `${type}-end`, id, ...citations };
  } else if (isToolUIPart(part)) {
    yield* ofTool(part, had as Tool | undefined);
  } else if (part.type === "step-start") {
    yield { type: "start-step" };
  } else if (part.type === "file") {
    const { type, url, mediaType, providerMetadata } = part;
    yield { type, url, mediaType, providerMetadata };
  } else {
    // Sources, data and the rest are their own chunks.
    yield part;
  }
}

function* ofTool(part: Tool, had: Tool | undefined): Generator<UIMessageChunk> {
  const { toolCallId, providerExecuted, title, toolMetadata, input, approval } = part;
  const call = {
    toolCallId,
    toolName: getToolName(part),
    dynamic: part.type === "dynamic-tool" || undefined,
    providerMetadata: part.callProviderMetadata,
    ...{ providerExecuted, title, toolMetadata },
  };
  const hasResult = part.state === "output-available" || part.state === "output-error";
  const result = {
    toolCallId,
    providerMetadata: hasResult ? part.resultProviderMetadata : undefined,
  };
  const lacksInput = !had || had.state === "input-streaming";

  // `tool-input-available` makes the browser run the tool, so a call that has run avoids it.
  if (part.state === "input-streaming") {
    yield { type: "tool-input-start", ...call, inputEncoding: part.inputEncoding };
    yield { type: "tool-input-delta", toolCallId, inputTextDelta: part.rawInput ?? "" };
  } else if (lacksInput && hasResult) {
    yield { type: "tool-input-start", ...call };
    yield { type: "tool-input-delta", toolCallId, inputTextDelta: JSON.stringify(input) ?? "" };
  } else if (lacksInput) {
    yield { type: "tool-input-available", ...call, input };
  }

  if (approval && !alike([had?.approval], [approval])) {
    const { id: approvalId, approved, reason, descriptor, requestReason, ...rest } = approval;
    const request = { ...rest, approvalDescriptor: descriptor, reason: requestReason };
    yield { type: "tool-approval-request", toolCallId, approvalId, ...request };
    if (approved !== undefined)
      yield { type: "tool-approval-response", approvalId, approved, reason };
  }

  if (part.state === "output-available") {
    const { output, preliminary } = part;
    yield { type: "tool-output-available", ...result, output, preliminary };
  } else if (part.state === "output-error" && lacksInput) {
    yield { type: "tool-input-error", ...call, ...result, input, errorText: part.errorText };
  } else if (part.state === "output-error") {
    yield { type: "tool-output-error", ...result, errorText: part.errorText };
  } else if (part.state === "output-denied") {
    yield { type: "tool-output-denied", toolCallId };
  }
}
