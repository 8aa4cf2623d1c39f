import { create } from "@bufbuild/protobuf";

import { utf8 } from "./bytes.js";
import { type Turn, TurnSchema } from "./generated/v1.js";
import { parseValues, stringify } from "./json.js";
import { serializable } from "./messages.js";

/** A turn of plain text. */
export function text(role: string, value: string): Turn {
  return serializable(create(TurnSchema, { role, parts: [{ kind: { case: "text", value } }] }));
}

/**
 * A turn of a provider's own message; bytes come back exactly. From a format that the daemon
 * knows, such as `openai-chat` or `anthropic`, it derives the role and the parts.
 */
export function native(format: string, message: Uint8Array | object): Turn {
  const data = message instanceof Uint8Array ? message : utf8(stringify(message, "the message"));
  return serializable(create(TurnSchema, { native: { format, data } }));
}

/** A turn's annotations. An integer too large for a number is a bigint. */
export function annotationsOf(turn: Turn): Record<string, unknown> {
  return parseValues(turn.annotations);
}

/** A turn's prose and its tools' answers, each part on a new line. */
export function textOf(turn: Turn): string {
  const texts = turn.parts.map(({ kind }) =>
    kind.case === "text" ? kind.value : kind.case === "toolResult" ? kind.value.text : "",
  );
  return texts.filter(Boolean).join("\n");
}
