import {
  create,
  type DescMessage,
  isMessage,
  type Message,
  type MessageInitShape,
  toBinary,
} from "@bufbuild/protobuf";

import { randomHex } from "./bytes.js";
import { failure, invalid, messageOf, Unavailable } from "./errors.js";
import { BatchRequestSchema } from "./generated/v1.js";

/** The fields of a request, as a plain object or a message. */
export type Init<Schema extends DescMessage> = MessageInitShape<Schema>;

/** A request's fields, without those that a handle fills in. */
export type Rest<Schema extends DescMessage, Filled extends string = "threadId"> = Omit<
  Extract<Init<Schema>, { $typeName?: undefined }>,
  Filled | "$typeName" | "leaseToken"
>;

/** Ids sort by time, so that the daemon stores the replies to recent writes together. */
export function newRequestId(): string {
  return Date.now().toString(16).padStart(11, "0") + randomHex(10);
}

/** Returns a copy with an id on each write, so that the caller can reuse the original. */
export function identified(schema: DescMessage, init: object): Message {
  const request = checked(schema, () => {
    refuseStrays(schema, init);
    return create(schema, init as Message);
  });
  if (!isMessage(request, BatchRequestSchema)) return withId(request);
  const writes = request.writes.map((write) => {
    const { value } = write.request;
    return value ? { ...write, request: { ...write.request, value: withId(value) } } : write;
  });
  return { ...request, writes } as Message;
}

/** Rejects unknown fields, such as a message's `content`, which protobuf would silently drop. */
function refuseStrays(schema: DescMessage, init: unknown): void {
  if (typeof init !== "object" || init === null || Array.isArray(init) || init instanceof Date) {
    throw new Error(`a ${schema.name} must be an object with its fields`);
  }
  for (const [name, value] of Object.entries(init)) {
    if (name.startsWith("$") || value === undefined || value === null) continue;
    const member = schema.members.find(({ localName }) => localName === name);
    if (!member) {
      const hint = schema.name === "Turn" ? "; give a provider's message to native()" : "";
      throw new Error(`a ${schema.name} has no field ${JSON.stringify(name)}${hint}`);
    }
    if (value instanceof Map) throw new Error(`${name} cannot be a Map: give a plain object`);
    if (member.kind === "field") {
      const inner = member.fieldKind === "list" ? value : [value];
      if (member.message && member.fieldKind !== "map")
        for (const each of inner) refuseStrays(member.message, each);
    } else if (!("case" in Object(value)) || value.case !== undefined) {
      const chosen = member.fields.find(({ localName }) => localName === value.case);
      if (!chosen) throw new Error(`${name} in a ${schema.name} must be a known { case, value }`);
      if (chosen.message) refuseStrays(chosen.message, value.value);
    }
  }
}

function withId(request: Message): Message {
  const needed = "requestId" in request && !request.requestId;
  return { ...request, ...(needed && { requestId: newRequestId() }) };
}

export function encode(schema: DescMessage, init: object): Uint8Array {
  return checked(schema, () => toBinary(schema, create(schema, init as Message)));
}

function checked<T>(schema: DescMessage, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw invalid(`the ${schema.name} cannot be sent: ${messageOf(error)}`);
  }
}

/** Tells the caller which id to repeat a write with. */
export function withRequestId(error: unknown, request: Message): unknown {
  if (!(error instanceof Unavailable && "requestId" in request)) return error;
  const metadata = { ...error.metadata, request_id: String(request.requestId) };
  return failure(error.reason, error.message, metadata);
}
