import { randomBytes } from "node:crypto";

import {
  create,
  type DescMessage,
  type DescMethod,
  isMessage,
  type Message,
  type MessageInitShape,
  toBinary,
} from "@bufbuild/protobuf";

import { invalid, messageOf, Unavailable } from "./errors.js";
import { BatchRequestSchema } from "./generated/v1.js";

/** The fields of a request, as a plain object or a message. */
export type Init<Schema extends DescMessage> = MessageInitShape<Schema>;

/** The same, without those that a handle fills in. */
export type Rest<Schema extends DescMessage, Filled extends string = "threadId"> = Omit<
  Extract<Init<Schema>, { $typeName?: undefined }>,
  Filled | "$typeName" | "leaseToken"
>;

export function pathOf(method: DescMethod): string {
  return `/${method.parent.typeName}/${method.name}`;
}

/** Time comes first, so that the daemon's remembered replies share pages. */
export function newRequestId(): string {
  return Date.now().toString(16).padStart(11, "0") + randomBytes(10).toString("hex");
}

/** A request with an id on each write. The caller's stays as it is, to be sent again. */
export function identified(schema: DescMessage, init: object): Message {
  const request = checked(schema, () => create(schema, init as Message));
  if (!isMessage(request, BatchRequestSchema)) return withId(request);
  const writes = request.writes.map((write) => {
    const { value } = write.request;
    return value ? { ...write, request: { ...write.request, value: withId(value) } } : write;
  });
  return { ...request, writes } as Message;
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
  return new Unavailable(error.reason, error.message, metadata);
}
