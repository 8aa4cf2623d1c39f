// What a request of `useChat` changes in a stored chat.

import { isToolUIPart, safeValidateUIMessages, type UIMessage } from "ai";

import { invalid } from "../errors.js";
import type { History } from "./history.js";
import { isEmpty, type Part } from "./messages.js";

const LONGEST_PROBLEM = 1_000;

/** The body that `useChat` posts. */
export interface ChatRequest<Message extends UIMessage = UIMessage> {
  id: string;
  /** The whole chat, as the browser has it. */
  messages?: Message[];
  /** Or only its last message, to keep the request small. */
  message?: Message;
  trigger?: string;
  messageId?: string;
}

/** Refuses a request that the SDK would not have sent. */
export async function checked(request: ChatRequest, { mayBeEmpty = false } = {}) {
  if (typeof request?.id !== "string" || !request.id) throw invalid("the chat has no id");
  const messages = request.messages ?? (request.message ? [request.message] : []);
  if (mayBeEmpty && messages.length === 0) return request;
  const outcome = await safeValidateUIMessages({ messages });
  if (!outcome.success) {
    const problem = problemOf(outcome.error).slice(0, LONGEST_PROBLEM);
    throw invalid(`the messages are not UIMessages: ${problem}`);
  }
  const ids = new Set<string>();
  for (const { id } of messages) {
    if (!id) throw invalid("a message has an empty id; give the SDK a generateMessageId");
    if (ids.has(id)) throw invalid(`two messages have the id ${JSON.stringify(id)}`);
    ids.add(id);
  }
  return request;
}

/** The SDK's own message begins with all the messages. Its cause, from Zod, names the field. */
function problemOf(error: Error): string {
  const cause = error.cause as { issues?: { path: unknown[]; message: string }[] } | undefined;
  const issue = cause?.issues?.[0];
  return issue ? `${["messages", ...issue.path].join(".")}: ${issue.message}` : error.message;
}

/**
 * The chat as the request wants it. A browser's copy of a reply may be cut short, so of a stored
 * reply it may only answer the tool calls, and add what a server that died did not save.
 */
export function merged(history: History, request: ChatRequest): UIMessage[] {
  const stored = new Map(history.messages.map((message) => [message.id, message]));
  const sent = request.messages ?? withLast(history.messages, request);
  return sent.flatMap((message) => {
    const known = stored.get(message.id);
    // Context would give it to the model as the app's own instructions.
    if (!known && message.role === "system") {
      throw invalid("a request cannot add a system message; store it with ChatStore's save");
    }
    if (known?.role === "system") return [known];
    if (!known) return isEmpty(message) ? [] : [message];
    if (known.role === "assistant") {
      const parts = known.parts.map((part, index) => answered(part, message.parts[index]));
      return [{ ...known, parts: [...parts, ...message.parts.slice(parts.length)] }];
    }
    // An open tab may still have a text that was redacted. Only a deliberate edit replaces that.
    const isEdit = request.messageId === known.id && !regenerates(request);
    const isKept = known.role !== message.role || (history.isRedacted(known.id) && !isEdit);
    return [isKept ? known : message];
  });
}

/** The reply that the request continues, after a tool's result or approval. */
export function continuedBy(request: ChatRequest, messages: UIMessage[]): UIMessage | undefined {
  if (regenerates(request)) return undefined;
  const named = messages.find(({ id }) => id === request.messageId) ?? messages.at(-1);
  return named?.role === "assistant" ? named : undefined;
}

function regenerates(request: ChatRequest): boolean {
  return request.trigger === "regenerate-message";
}

/** The whole chat, for a request that has only its last message. */
function withLast(stored: UIMessage[], request: ChatRequest): UIMessage[] {
  const last = request.message!;
  const index = stored.findIndex(({ id }) => id === last.id);
  if (index < 0) return [...stored, last];
  const continues = last.role === "assistant" && !regenerates(request);
  return continues ? stored.with(index, last) : [...stored.slice(0, index), last];
}

/** A stored part, with the approval or the result that the browser has given it. */
function answered(stored: Part, sent: Part | undefined): Part {
  if (!sent || !isToolUIPart(stored) || !isToolUIPart(sent)) return stored;
  if (sent.toolCallId !== stored.toolCallId) return stored;
  let part = stored;
  if (part.state === "approval-requested" && sent.approval?.approved !== undefined) {
    const { approved, reason } = sent.approval;
    part = {
      ...part,
      state: "approval-responded",
      approval: { ...part.approval, approved, reason },
    };
  }
  const awaitsResult = part.state === "input-available" || part.approval?.approved === true;
  if (!awaitsResult || part.state.startsWith("output")) return part;
  const { state, output, errorText } = sent;
  const hasResult = state === "output-available" || state === "output-error";
  return hasResult ? ({ ...part, state, output, errorText } as Part) : part;
}
