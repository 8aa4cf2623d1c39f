import { isDataUIPart, isDeepEqualData, isToolUIPart, type UIMessage } from "ai";

import type { Turn } from "../generated/v1.js";

/** The daemon's name for the format of a `UIMessage`. */
export const FORMAT = "ai-sdk";

export type Part = UIMessage["parts"][number];

/** A copy that is what JSON would give back, so without the SDK's undefined fields. */
export function asJson<T>(value: T): T {
  return JSON.parse(JSON.stringify(value));
}

export function alike(one: unknown, other: unknown): boolean {
  return one === other || isDeepEqualData(asJson(one), asJson(other));
}

/** Whether it is a reply that failed or was stopped before it said anything. */
export function isEmpty(message: UIMessage): boolean {
  return message.parts.every(({ type }) => type === "step-start");
}

/** Whether the later message has all of the earlier, apart from what the SDK updates in place. */
export function continues(earlier: UIMessage, later: UIMessage): boolean {
  if (earlier.id !== later.id || earlier.role !== "assistant") return false;
  return earlier.parts.every((part, index) => {
    const next = later.parts[index];
    if (next?.type !== part.type) return false;
    if (alike(part, next)) return true;
    if (isDataUIPart(part) && isDataUIPart(next)) return Boolean(part.id) && part.id === next.id;
    if (!isToolUIPart(part) || !isToolUIPart(next)) return false;
    const isSettled =
      part.state.startsWith("output") && !("preliminary" in part && part.preliminary);
    return part.toolCallId === next.toolCallId && !isSettled;
  });
}

/** A turn as `useChat` shows it. Of one that another program wrote, that is its prose. */
export function messageIn(turn: Turn): UIMessage | undefined {
  const { native, role, id, seq } = turn;
  if (native?.format === FORMAT) return JSON.parse(new TextDecoder().decode(native.data));
  if (role !== "user" && role !== "assistant") return undefined;
  if (turn.replaces) return undefined;
  const parts = turn.parts.flatMap(({ kind }): Part[] =>
    kind.case === "text" ? [{ type: "text", text: kind.value }] : [],
  );
  return parts.length ? { id: id || `turn-${seq}`, role, parts } : undefined;
}
