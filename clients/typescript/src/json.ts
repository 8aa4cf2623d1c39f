// JSON in which large integers are bigints. Node 20's JSON cannot read or write a number's exact
// digits, so they pass through it as marked strings.

import { randomHex } from "./bytes.js";
import { invalid, messageOf } from "./errors.js";
import { wasMadeSerializable } from "./messages.js";

const TOKENS = /\\.|"|-?\d[\d.eE+-]*/g;

// The mark is made at its first use, since workerd gives no random numbers while a module loads.
let knownMark: string | undefined;
const mark = () => (knownMark ??= randomHex(16));

export function stringify(value: unknown, subject: string): string {
  try {
    const text = JSON.stringify(
      value,
      function (this: Record<string, unknown>, key, item: unknown) {
        // A message's own toJSON would turn its integers into strings.
        if (wasMadeSerializable(this[key])) return this[key];
        if (typeof item === "number" && !Number.isFinite(item)) throw new Error(`it holds ${item}`);
        return typeof item === "bigint" ? mark() + item : item;
      },
    );
    if (text === undefined) throw new Error(`it is ${typeof value}`);
    return text.replace(new RegExp(`"${mark()}(-?\\d+)"`, "g"), "$1");
  } catch (error) {
    throw invalid(`${subject} cannot be JSON: ${messageOf(error)}`);
  }
}

/** Encodes each value, for a field of JSON texts such as a filter's `annotations`. */
export function jsonValues(values: Record<string, unknown>): Record<string, string> {
  return mapValues(values, (value, name) =>
    stringify(value, `the value of ${JSON.stringify(name)}`),
  );
}

/** Decodes a field of JSON texts, such as the `values` of an `annotated` event. */
export function parseValues(texts: Record<string, string>): Record<string, unknown> {
  return mapValues(texts, parse);
}

function mapValues<From, To>(values: Record<string, From>, map: (value: From, name: string) => To) {
  return Object.fromEntries(
    Object.entries(values).map(([name, value]) => [name, map(value, name)]),
  );
}

function parse(text: string): unknown {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  let inString = false;
  const marked = text.replace(TOKENS, (token) => {
    if (token === '"') inString = !inString;
    const large = !inString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
    return large ? `"${mark()}${token}"` : token;
  });
  return JSON.parse(marked, (_, item: unknown) =>
    typeof item === "string" && item.startsWith(mark()) ? BigInt(item.slice(mark().length)) : item,
  );
}
