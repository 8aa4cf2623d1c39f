import {
  create,
  type DescMessage,
  type DescMethod,
  type DescMethodStreaming,
  type DescMethodUnary,
  fromBinary,
  fromJson,
  type JsonValue,
  mergeFromBinary,
  type Message,
  type MessageShape,
  toJson,
} from "@bufbuild/protobuf";
import { base64Decode } from "@bufbuild/protobuf/wire";
import { ConnectError, type Transport } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";

import type { Caller } from "./caller.js";
import { Endpoint, type Requests } from "./endpoint.js";
import { failure, invalid, messageOf, ThreaddError } from "./errors.js";
import { PutArtifactRequestSchema, PutArtifactResponseSchema } from "./generated/v1.js";
import { unlessAborted } from "./timing.js";

/** The body of a failed call, as the Connect protocol has it. */
interface ErrorBody {
  message?: string;
  details?: { type: string; value: string }[];
}

export function isUrl(address: string): boolean {
  return /^https?:\/\//i.test(address);
}

/** A daemon's `--http` listener, reached with fetch by the Connect protocol. */
export class HttpEndpoint extends Endpoint {
  readonly #caller: Caller;
  readonly #fetch?: typeof fetch;
  readonly #base: string;
  readonly #transport: Transport;

  constructor(address: string, caller: Caller, ownFetch?: typeof fetch) {
    super(address);
    this.#caller = caller;
    this.#fetch = ownFetch;
    this.#base = baseOf(address);
    this.#transport = createConnectTransport({
      baseUrl: this.#base,
      useBinaryFormat: true,
      fetch: (url, init) => this.#post(String(url), init),
    });
  }

  async *exchange<O extends DescMessage>(
    method: DescMethod & { output: O },
    requests: Requests,
    signal: AbortSignal,
  ): AsyncGenerator<MessageShape<O>, void> {
    // An upload's source is read outside the `try`, since its errors are no broken connection.
    const messages = await unlessAborted(collect(requests), signal);
    try {
      yield* this.#replies(method, messages, signal) as AsyncIterable<MessageShape<O>>;
    } catch (error) {
      signal.throwIfAborted();
      throw this.#typed(ConnectError.from(error));
    }
  }

  async *#replies(
    method: DescMethod,
    messages: Uint8Array[],
    signal: AbortSignal,
  ): AsyncGenerator<Message, void> {
    if (method.methodKind === "client_streaming") {
      yield this.#upload(messages, signal);
      return;
    }
    const request = fromBinary(method.input, messages[0]!);
    const settings = [signal, undefined, this.#caller.headers] as const;
    if (method.methodKind === "unary") {
      yield (await this.#transport.unary(method as DescMethodUnary, ...settings, request)).message;
    } else {
      const streaming = method as DescMethodStreaming;
      yield* (await this.#transport.stream(streaming, ...settings, once(request))).message;
    }
  }

  /** Fetch cannot stream a request, so a file goes to the route that takes it as the body. */
  async #upload(messages: Uint8Array[], signal: AbortSignal): Promise<Message> {
    const merged = create(PutArtifactRequestSchema);
    const pieces = messages.map((message) => {
      const { data } = mergeFromBinary(PutArtifactRequestSchema, merged, message);
      merged.data = new Uint8Array();
      return data as Uint8Array<ArrayBuffer>;
    });
    // The body's length already tells a whole upload from a broken one.
    const fields = toJson(PutArtifactRequestSchema, { ...merged, sizeFollows: false });
    const url = `${this.#base}/artifacts?${new URLSearchParams(flattened(fields))}`;
    const { headers } = this.#caller;
    const response = await this.#post(url, { headers, body: new Blob(pieces), signal });
    const reply = (await response.json()) as JsonValue;
    return fromJson(PutArtifactResponseSchema, reply, { ignoreUnknownFields: true });
  }

  /** Gives a response from the daemon, or throws what the status and the body say. */
  async #post(url: string, init?: RequestInit): Promise<Response> {
    // Connect's library asks for the mode `error`, which workerd lacks. Neither follows a redirect.
    const send = this.#fetch ?? fetch;
    const response = await send(url, { ...init, method: "POST", redirect: "manual" });
    if (response.ok && response.headers.get("content-type")?.startsWith("application/")) {
      return response;
    }
    const body = (await response.json().catch(() => null)) as ErrorBody | null;
    const details = Array.isArray(body?.details) ? body.details : [];
    const packed = details.map(({ type, value }) => ({ type, value: base64Decode(value ?? "") }));
    throw this.refusal(body?.message ?? "", packed) ?? this.#foreign(response.status, url);
  }

  /** The error for a response without a reason, which a proxy or another server may have sent. */
  #foreign(status: number, url: string): ThreaddError {
    const answer = status ? `HTTP ${status}` : "a redirect";
    if ([408, 429, 502, 503, 504].includes(status)) return this.#unreachable(answer);
    if (status === 413) return this.tooLarge(answer);
    if (status === 401 || status === 403) {
      const reason = status === 401 ? "UNAUTHENTICATED" : "PERMISSION_DENIED";
      return failure(reason, `${this.address} refused the call: ${answer}`);
    }
    // Every daemon knows Ping, which is a client's first call.
    if (status === 404 && !url.endsWith("/Ping")) return this.unimplemented();
    const remedy = "give the URL of `threadd serve --http`";
    return failure("INTERNAL", `${this.address} gave ${answer}, not a daemon's reply; ${remedy}`);
  }

  #typed({ rawMessage, details, cause }: ConnectError): ThreaddError {
    if (cause instanceof ThreaddError) return cause;
    const packed = details.filter((detail) => "type" in detail);
    // Node's fetch says only "fetch failed", and gives the reason as its cause.
    const reason = cause instanceof Error && cause.cause ? messageOf(cause.cause) : rawMessage;
    return this.refusal(rawMessage, packed) ?? this.#unreachable(reason);
  }

  #unreachable(cause: string): ThreaddError {
    // A browser tells a page nothing about a refusal by CORS, so it looks like any other failure.
    const origin = globalThis.location?.origin;
    const command = `threadd serve --http HOST:PORT${origin ? ` --cors-origin ${origin}` : ""}`;
    return this.unavailable(
      `cannot reach the daemon at ${this.address} (${cause}); it must run with \`${command}\``,
    );
  }
}

/** The address without a final slash. It may have a path, for a daemon behind a proxy. */
function baseOf(address: string): string {
  const url = isUrl(address) && URL.canParse(address) ? new URL(address) : undefined;
  if (!url || url.username || url.password || url.search || url.hash) {
    const form = "http://HOST:PORT or https://HOST:PORT, where `threadd serve --http` listens";
    throw invalid(`the address ${JSON.stringify(address)} must be ${form}`);
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}

async function collect(requests: Requests): Promise<Uint8Array[]> {
  const messages = [];
  for await (const message of requests) messages.push(message);
  return messages;
}

async function* once<T>(value: T): AsyncGenerator<T, void> {
  yield value;
}

/** Nested fields as the pairs of a query, such as `scope.threadId=trip`. */
function flattened(value: JsonValue, path: string[] = []): [string, string][] {
  if (typeof value !== "object" || value === null) return [[path.join("."), String(value)]];
  const fields = Object.entries(value);
  // The user with no name is still an owner, which a query without its field would not name.
  if (!fields.length && path.at(-1) === "user") return [[`${path.join(".")}.user`, ""]];
  return fields.flatMap(([name, inner]) => flattened(inner, [...path, name]));
}
