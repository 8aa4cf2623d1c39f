import { type DescMessage, isMessage, type Message, type MessageShape } from "@bufbuild/protobuf";

import type { CallOptions, Connection, Method } from "./connection.js";
import type { Endpoint } from "./endpoint.js";
import {
  ListRequestSchema,
  ListResponseSchema,
  WaitForLeaseRequestSchema,
} from "./generated/v1.js";
import { serializable } from "./messages.js";
import { encode, identified, type Init } from "./requests.js";
import { onAbort } from "./timing.js";

type Resumable = Message & { resumeToken?: string; cursor?: string };

/** The replies to one request, over as many attempts as it takes. */
export class Pages<I extends DescMessage, O extends DescMessage> {
  attempts = 0;
  readonly #connection: Connection;
  readonly #method: Method<"server_streaming", I, O>;
  readonly #request: Resumable;
  readonly #closing = new AbortController();
  readonly #unlink: () => void;
  #options: CallOptions;
  #live?: { replies: AsyncGenerator<MessageShape<O>, void>; hangUp: AbortController };
  #repeatable = true;
  #ended = false;

  constructor(
    connection: Connection,
    method: Method<"server_streaming", I, O>,
    request: Init<I>,
    options: CallOptions = {},
  ) {
    this.#connection = connection;
    this.#method = method;
    this.#request = identified(method.input, request);
    this.#options = { ...options, signal: this.#closing.signal };
    const links = [options.signal, connection.closed].map((signal) =>
      onAbort(signal, (reason) => this.#stop(reason)),
    );
    this.#unlink = () => links.forEach((unlink) => unlink());
  }

  /** The next page, or nothing after the last. */
  async next(): Promise<MessageShape<O> | undefined> {
    if (this.#ended) return undefined;
    let broken: unknown;
    try {
      const page = await this.#connection.retry(async (to, signal) => {
        if (broken && !this.#repeatable) throw broken;
        return this.#read(to, signal).catch((error) => Promise.reject((broken = error)));
      }, this.#options);
      if (!page || !this.#advance(page)) this.close();
      return serializable(page);
    } catch (error) {
      if (this.#ended) return undefined;
      this.close();
      throw error;
    }
  }

  close(): void {
    this.#ended = true;
    this.#stop();
    this.#unlink();
  }

  #stop(reason?: unknown): void {
    this.#closing.abort(reason);
    this.#live?.hangUp.abort(reason);
  }

  async #read(to: Endpoint, signal: AbortSignal): Promise<MessageShape<O> | undefined> {
    if (!this.#live) {
      const hangUp = new AbortController();
      const request = encode(this.#method.input, this.#request);
      this.#live = { replies: to.exchange<O>(this.#method, [request], hangUp.signal), hangUp };
      this.attempts++;
    }
    const { replies, hangUp } = this.#live;
    const unlink = onAbort(signal, (reason) => hangUp.abort(reason));
    try {
      return (await replies.next()).value ?? undefined;
    } catch (error) {
      this.#live = undefined;
      throw error;
    } finally {
      unlink();
    }
  }

  /** Makes the request ask for what follows a page, and says whether anything does. */
  #advance(page: Resumable): boolean {
    const request = this.#request;
    if (request.resumeToken !== undefined) {
      request.resumeToken = page.resumeToken;
      if (
        isMessage(request, ListRequestSchema) &&
        isMessage(page, ListResponseSchema) &&
        request.limit
      ) {
        request.limit = BigInt(request.limit) - BigInt(page.threads.length);
        if (!request.limit) return false;
      }
      if (isMessage(request, WaitForLeaseRequestSchema)) {
        // The daemon is silent until the waiter's turn comes.
        this.#options = { ...this.#options, timeoutMs: Infinity };
      }
      return Boolean(page.resumeToken);
    }
    if (request.cursor !== undefined) {
      request.cursor = page.cursor;
      // Once a watch has begun, it waits for events, and for a daemon that is down.
      this.#options = { ...this.#options, timeoutMs: Infinity, retryForMs: Infinity };
    } else {
      this.#repeatable = false;
      this.#options = { ...this.#options, retryForMs: 0 };
    }
    return true;
  }
}

/** What a call streams. Each loop makes the call anew, and leaving the loop ends it. */
export class Stream<T> implements AsyncIterable<T> {
  constructor(private readonly begin: () => AsyncGenerator<T, void>) {}

  static of<I extends DescMessage, O extends DescMessage>(
    ...call: ConstructorParameters<typeof Pages<I, O>>
  ): Stream<MessageShape<O>> {
    return new Stream(async function* () {
      const pages = new Pages<I, O>(...call);
      try {
        for (let page; (page = await pages.next());) yield page;
      } finally {
        pages.close();
      }
    });
  }

  [Symbol.asyncIterator](): AsyncGenerator<T, void> {
    return this.begin();
  }

  flatMap<Item>(items: (page: T) => Iterable<Item>): Stream<Item> {
    const pages = this;
    return new Stream(async function* () {
      for await (const page of pages) yield* items(page);
    });
  }

  async all(): Promise<T[]> {
    const items = [];
    for await (const item of this) items.push(item);
    return items;
  }
}
