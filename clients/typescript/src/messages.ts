// Lets JSON.stringify take the API's messages, whose bigints it would refuse.

const TO_JSON = { value: toJSON, configurable: true, writable: true };

/** Gives a hidden `toJSON` to each object in the message that holds a bigint or bytes. */
export function serializable<T>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  let needed = false;
  for (const name in value) {
    if (isSpecial(value[name])) needed = true;
    else serializable(value[name]);
  }
  return needed && !("toJSON" in value) ? Object.defineProperty(value, "toJSON", TO_JSON) : value;
}

function isSpecial(value: unknown): boolean {
  return typeof value === "bigint" || value instanceof Uint8Array;
}

/** The same fields, with each bigint as its digits. */
function toJSON(this: object): unknown {
  if (Array.isArray(this)) return this.map(spelled);
  return Object.fromEntries(Object.entries(this).map(([name, value]) => [name, spelled(value)]));
}

function spelled(value: unknown): unknown {
  // A Buffer has JSON of its own, and a program may have given bigints theirs. Programs rely on both.
  if (!isSpecial(value) || "toJSON" in Object(value)) return value;
  // Other bytes are written like a Buffer, so that a message has the same JSON in every runtime.
  return value instanceof Uint8Array ? { type: "Buffer", data: [...value] } : String(value);
}

/** Whether `serializable` gave this value its `toJSON`. */
export function wasMadeSerializable(value: unknown): boolean {
  return (value as { toJSON?: unknown } | null | undefined)?.toJSON === toJSON;
}
