import type { DescMessage, MessageShape } from "@bufbuild/protobuf";
import type { ChannelCredentials } from "@grpc/grpc-js";
import { platform } from "#platform";

import { Caller, type TokenSource } from "./caller.js";
import { type CallOptions, Connection, type Method } from "./connection.js";
import { invalid } from "./errors.js";
import * as v1 from "./generated/v1.js";
import type { Init } from "./requests.js";
import { Scope } from "./scope.js";
import { Pages, Stream } from "./streams.js";
import { Thread } from "./thread.js";
import { durationOf } from "./timing.js";
import { Watch } from "./watch.js";

const store = v1.StoreService.method;

type Fields = Init<typeof v1.ThreadFieldsSchema>;

/** The timeouts become the defaults of every call. The signal only aborts connecting. */
export interface ConnectOptions extends CallOptions {
  /**
   * The URL of `threadd serve --http` or, in Node, also `unix:PATH` or `HOST:PORT` for gRPC. Give
   * several, separated by commas, to fail over between them. By default THREADD_ADDR, or else in
   * Node the socket in THREADD_HOME.
   */
  address?: string;
  /** By default THREADD_NAMESPACE, or else `default`. */
  namespace?: string;
  /**
   * By default THREADD_TOKEN. A function is called at the start, and again when the daemon refuses
   * its last token; calls and watches then go on with the new one.
   */
  token?: TokenSource;
  /** Used for gRPC over TCP, in place of the THREADD_TLS* variables. */
  credentials?: ChannelCredentials;
  /** Used for a URL, in place of the global `fetch`. */
  fetch?: typeof fetch;
}

/** It needs a user, a thread, or both. */
export interface MintTokenOptions {
  user?: string;
  /** The thread must exist. */
  threadId?: string;
  /** By default it only reads. */
  access?: "read" | "write";
  /** How long it lasts; an hour by default, and a day at most. */
  ttlMs?: number;
  /** How many calls it may make in a period. */
  rateLimit?: { calls: number; periodMs: number };
}

/** Checks that a daemon serves, and returns a client of it. It never starts one. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  const { timeoutMs = 30_000, retryForMs = 10_000 } = options;
  if (!(timeoutMs > 0)) throw invalid(`timeoutMs cannot be ${timeoutMs}: give a positive number`);
  const caller = new Caller(
    options.namespace || platform.variable("THREADD_NAMESPACE") || "default",
    options.token ?? platform.variable("THREADD_TOKEN") ?? "",
  );
  const connection = new Connection([], caller, timeoutMs, retryForMs);
  try {
    for (const endpoint of platform.endpoints(options, caller)) connection.endpoints.push(endpoint);
    await connection.open(options.signal);
  } catch (error) {
    await connection.close();
    throw error;
  }
  return new Client(connection);
}

/** Makes and finds threads in one namespace, whose state, records and artifacts are its own. */
export class Client extends Scope implements AsyncDisposable {
  readonly namespace: string;
  readonly #connection: Connection;

  constructor(connection: Connection) {
    super(connection, { owner: { case: "namespace", value: true } });
    this.namespace = connection.caller.namespace;
    this.#connection = connection;
  }

  /** Ends its calls, drafts and watches. A lease still held is released as failed. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** A handle on the thread with this id, without asking whether there is one. */
  thread(id: string): Thread {
    return new Thread(this.#connection, id);
  }

  /** Finds a thread by its id or fingerprint. */
  async get(id: string, options?: CallOptions): Promise<Thread> {
    return this.#handle(await this.call(store.get, { threadId: id }, options));
  }

  /**
   * Makes an empty thread or, with `existOk`, finds the one that has the id. If that one has
   * another user or app, it gives a `ThreaddWarning`.
   */
  async create(
    request: Init<typeof v1.CreateRequestSchema> = {},
    options?: CallOptions,
  ): Promise<Thread> {
    return this.#handle(await this.call(store.create, request, options), request.fields);
  }

  /**
   * The oldest thread with a metadata pair. With `create`, racing callers get one thread. It warns
   * as `create` does.
   */
  async getBy(request: Init<typeof v1.GetByRequestSchema>, options?: CallOptions): Promise<Thread> {
    return this.#handle(await this.call(store.getBy, request, options), request.fields);
  }

  /** The threads that pass a filter, by default the last changed first. */
  list(request: Init<typeof v1.ListRequestSchema> = {}, options?: CallOptions): Stream<v1.Thread> {
    return this.stream(store.list, request, options).flatMap((page) => page.threads);
  }

  /** The threads that match a query, best first. */
  search(request: Init<typeof v1.SearchRequestSchema>, options?: CallOptions): Stream<v1.Hit> {
    return this.stream(store.search, request, options).flatMap((page) => page.hits);
  }

  /** The passages that best answer a question, best first, with the daemon's notice. */
  async recall(
    request: Init<typeof v1.RecallRequestSchema>,
    options?: CallOptions,
  ): Promise<v1.RecallResponse> {
    const pages = await this.stream(store.recall, request, options).all();
    return Object.assign(pages[0]!, { passages: pages.flatMap((page) => page.passages) });
  }

  /** Follows every change in the namespace after the request's cursor, or from now. */
  async watch(
    request: Init<typeof v1.WatchAllRequestSchema> = {},
    options?: CallOptions,
  ): Promise<Watch> {
    const pages = new Pages(this.#connection, store.watchAll, request, options);
    return Watch.open(pages, request.cursor ?? "", this.#connection.closed);
  }

  /**
   * Deletes a user's threads, state, records and artifacts, in one app or in all. An empty user
   * stands for every thread that has none, so it gives a `ThreaddWarning`.
   */
  erase(
    request: Init<typeof v1.EraseRequestSchema>,
    options?: CallOptions,
  ): Promise<v1.EraseResponse> {
    if (request.user === "") {
      platform.warn(
        "erase with an empty user is for every thread that has no user; is the name missing?",
      );
    }
    return this.call(store.erase, request, options);
  }

  /**
   * Replaces texts with a marker in the threads that pass a filter, by default all, and gives what
   * it found in each owner. If it fails with `Unavailable`, call it again.
   */
  redact(
    request: Init<typeof v1.RedactRequestSchema>,
    options?: CallOptions,
  ): Promise<v1.Redaction[]> {
    const pages = this.stream(store.redact, request, options);
    return pages.flatMap((page) => page.redactions).all();
  }

  /** Makes a short-lived token for a browser, which reaches only one user's things or one thread. */
  async mintToken(request: MintTokenOptions, options?: CallOptions): Promise<v1.MintTokenResponse> {
    const { access, ttlMs, rateLimit, ...confinement } = request;
    // `threadId: body.id` must not give a token for all of a user's threads if the id is missing.
    for (const [name, value] of Object.entries(confinement)) {
      if (!value) throw invalid(`${name} is empty; give one, or leave it out`);
    }
    const fields = {
      ...confinement,
      access: access === "write" ? v1.Access.WRITE : v1.Access.READ,
      ttl: durationOf(ttlMs),
      rateLimit: rateLimit && {
        calls: rateLimit.calls,
        period: durationOf(rateLimit.periodMs, "periodMs"),
      },
    };
    return this.call(store.mintToken, fields, options);
  }

  /** Revokes the token with this name, or those of a user, and says whether there were any. */
  async revokeToken(
    request: { name: string } | { user: string },
    options?: CallOptions,
  ): Promise<boolean> {
    return (await this.call(store.revokeToken, request, options)).existed;
  }

  /** The state, records and artifacts of one user of one app. */
  user(user: string, app = ""): Scope {
    return new Scope(this.#connection, { owner: { case: "user", value: { app, user } } });
  }

  /** The state, records and artifacts of an app. */
  app(app: string): Scope {
    return new Scope(this.#connection, { owner: { case: "app", value: app } });
  }

  /** Makes any call that has one reply, such as `v1.StoreService.method.batch`. */
  call<I extends DescMessage, O extends DescMessage>(
    method: Method<"unary" | "client_streaming", I, O>,
    request: Init<I>,
    options?: CallOptions,
  ): Promise<MessageShape<O>> {
    return this.#connection.call(method, request, options);
  }

  /** Makes any call that has many replies, such as `v1.StoreService.method.usage`. */
  stream<I extends DescMessage, O extends DescMessage>(
    method: Method<"server_streaming", I, O>,
    request: Init<I>,
    options?: CallOptions,
  ): Stream<MessageShape<O>> {
    return Stream.of(this.#connection, method, request, options);
  }

  #handle({ thread, created }: { thread?: v1.Thread; created?: boolean }, asked?: Fields): Thread {
    warnOfAnotherOwner(thread!, asked);
    return new Thread(this.#connection, thread!.id, created);
  }
}

/** Another owner is worth a warning, since erasing, filters and shared state all go by it. */
function warnOfAnotherOwner(thread: v1.Thread, asked?: Fields): void {
  for (const name of ["user", "app"] as const) {
    if ((asked?.[name] ?? thread[name]) === thread[name]) continue;
    const [id, actual, wanted] = [thread.id, thread[name], asked?.[name]].map((each) =>
      JSON.stringify(each),
    );
    platform.warn(
      `thread ${id} exists with the ${name} ${actual}, so ${wanted} is ignored; change it with update()`,
    );
  }
}
