import type { DescMessage, DescMethod, MessageShape } from "@bufbuild/protobuf";
import { platform } from "#platform";

import type { Caller } from "./caller.js";
import type { Endpoint } from "./endpoint.js";
import { closed, failure, RateLimited, transient, Unauthenticated, Unavailable } from "./errors.js";
import { StoreService } from "./generated/v1.js";
import { serializable } from "./messages.js";
import { encode, identified, type Init, withRequestId } from "./requests.js";
import { after, onAbort, Pace } from "./timing.js";

export interface CallOptions {
  /** Ends the call, which then throws the signal's reason. */
  signal?: AbortSignal;
  /** How long a call may take with its retries, or one page of a stream; 30,000 by default. */
  timeoutMs?: number;
  /** How long to keep trying an unavailable daemon; 10,000 by default. */
  retryForMs?: number;
}

export type Method<Kind, I extends DescMessage, O extends DescMessage> = DescMethod & {
  methodKind: Kind;
  input: I;
  output: O;
};

/** One try of a call, or of a step in a stream, on one daemon. */
type Attempt<T> = (to: Endpoint, signal: AbortSignal) => Promise<T>;

/** Makes calls with deadlines and retries, to whichever daemon answers. */
export class Connection {
  /** Leases, waits and drafts, whose background work must end with the connection. */
  readonly dependents = new Set<AsyncDisposable>();
  readonly #life = new AbortController();
  /** Aborts when the connection is closed. */
  readonly closed: AbortSignal = this.#life.signal;
  /** The number of times that a daemon was found unavailable. */
  outages = 0;
  #current = 0;

  constructor(
    readonly endpoints: Endpoint[],
    readonly caller: Caller,
    readonly timeoutMs: number,
    readonly retryForMs: number,
  ) {
    platform.share(this.closed);
  }

  /** Finds a daemon that serves this caller. */
  async open(signal?: AbortSignal): Promise<void> {
    const problems = [];
    for (const [index, to] of this.endpoints.entries()) {
      this.#current = index;
      const ping: Attempt<unknown> = (_, bound) =>
        only(to.exchange(StoreService.method.ping, [new Uint8Array()], bound));
      try {
        await this.#attempt(to, ping, this.timeoutMs / this.endpoints.length, signal);
        return;
      } catch (error) {
        if (!transient(error)) throw error;
        // The daemon is there, and calls will retry.
        if (error.reason === "OVERLOADED" || error instanceof RateLimited) return;
        problems.push(error.message);
      }
    }
    throw failure("UNAVAILABLE", problems.join("; "));
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.dependents].map((each) => each[Symbol.asyncDispose]()));
    this.#life.abort(closed());
    for (const endpoint of this.endpoints) endpoint.close();
  }

  /** Makes a call that has one reply. In an upload, `more` follows the first request. */
  async call<I extends DescMessage, O extends DescMessage>(
    method: Method<"unary" | "client_streaming", I, O>,
    init: Init<I>,
    options?: CallOptions,
    more?: AsyncIterable<Init<I>>,
  ): Promise<MessageShape<O>> {
    const request = identified(method.input, init);
    const first = encode(method.input, request);
    const requests = more ? replayable(first, method.input, more) : () => [first];
    try {
      const send: Attempt<MessageShape<O>> = (to, signal) =>
        only(to.exchange<O>(method, requests(), signal));
      return serializable(await this.retry(send, options));
    } catch (error) {
      throw withRequestId(error, request);
    }
  }

  /** Repeats an attempt while the daemons are unavailable. It tries each at least once. */
  async retry<T>(attempt: Attempt<T>, options: CallOptions = {}): Promise<T> {
    const { signal, timeoutMs = this.timeoutMs, retryForMs = this.retryForMs } = options;
    const deadline = performance.now() + timeoutMs;
    const pace = new Pace();
    for (let tried = 1; ; tried++) {
      const to = this.endpoints[this.#current]!;
      try {
        return await this.#attempt(to, attempt, deadline - performance.now(), signal);
      } catch (error) {
        if (!transient(error) || this.closed.aborted) throw error;
        if (error instanceof RateLimited) {
          if (await pace.pause(retryForMs, deadline, signal, error.retryAfterMs)) continue;
          throw error;
        }
        this.outages++;
        this.#passOver(error);
        if (tried % this.endpoints.length && performance.now() + 1 < deadline) continue;
        if (!(await pace.pause(retryForMs, deadline, signal))) throw error;
      }
    }
  }

  async #attempt<T>(
    to: Endpoint,
    attempt: Attempt<T>,
    ms: number,
    signal?: AbortSignal,
  ): Promise<T> {
    const bound = new AbortController();
    const timer = after(Math.max(ms, 0), () => bound.abort(to.silence()));
    const links = [signal, this.closed].map((each) => onAbort(each, (why) => bound.abort(why)));
    try {
      bound.signal.throwIfAborted();
      return await this.#withToken(to, attempt, bound.signal);
    } finally {
      clearTimeout(timer);
      for (const unlink of links) unlink();
    }
  }

  /** Tries once more with a new token, if the daemon refuses one that can be renewed. */
  async #withToken<T>(to: Endpoint, attempt: Attempt<T>, signal: AbortSignal): Promise<T> {
    for (let renewed = false; ; renewed = true) {
      await this.caller.prepare(signal);
      const { headers } = this.caller;
      try {
        return await attempt(to, signal);
      } catch (error) {
        const canRenew = error instanceof Unauthenticated && this.caller.refused(headers);
        if (!canRenew || renewed) throw error;
      }
    }
  }

  /** Switches to the next daemon, unless another call that met this failure already has. */
  #passOver(error: Unavailable): void {
    if (error.metadata.address === this.endpoints[this.#current]!.address) {
      this.#current = (this.#current + 1) % this.endpoints.length;
    }
  }
}

async function only<T>(replies: AsyncIterable<T>): Promise<T> {
  let last;
  for await (const reply of replies) last = reply;
  if (!last) throw failure("INTERNAL", "the call ended without a reply");
  return last;
}

/** Reads the source once, and keeps what it gave, so that each attempt can send it all. */
function replayable(first: Uint8Array, schema: DescMessage, source: AsyncIterable<object>) {
  const rest = source[Symbol.asyncIterator]();
  const read: Promise<Uint8Array | undefined>[] = [Promise.resolve(first)];
  const next = () =>
    rest.next().then(({ done, value }) => (done ? undefined : encode(schema, value)));
  return async function* () {
    for (let index = 0, bytes; (bytes = await (read[index] ??= next())); index++) yield bytes;
  };
}
