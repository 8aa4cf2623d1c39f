import type { DescMessage, MessageShape } from "@bufbuild/protobuf";
import { type ChannelCredentials, Metadata } from "@grpc/grpc-js";

import { addresses } from "./addresses.js";
import { type CallOptions, Connection, type Method } from "./connection.js";
import { Endpoint } from "./endpoint.js";
import { invalid } from "./errors.js";
import * as v1 from "./generated/v1.js";
import type { Init } from "./requests.js";
import { Scope } from "./scope.js";
import { Pages, Stream } from "./streams.js";
import { Thread } from "./thread.js";
import { Watch } from "./watch.js";

const store = v1.StoreService.method;

type Fields = Init<typeof v1.ThreadFieldsSchema>;

/** The timeouts become the defaults of every call. The signal only aborts connecting. */
export interface ConnectOptions extends CallOptions {
  /**
   * `unix:PATH` or `HOST:PORT`, or several, separated by commas, to fail over between.
   * By default THREADD_ADDR, or else the socket in THREADD_HOME.
   */
  address?: string;
  /** By default THREADD_NAMESPACE, or else `default`. */
  namespace?: string;
  /** By default THREADD_TOKEN. */
  token?: string;
  /** Used over TCP, in place of the THREADD_TLS* variables. */
  credentials?: ChannelCredentials;
}

/** Checks that a daemon serves, and returns a client of it. It never starts one. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  const { timeoutMs = 30_000, retryForMs = 10_000 } = options;
  if (!(timeoutMs > 0)) throw invalid(`timeoutMs cannot be ${timeoutMs}: give a positive number`);
  const headers = headersFor(options);
  const connection = new Connection([], timeoutMs, retryForMs);
  try {
    for (const address of addresses(options.address)) {
      connection.endpoints.push(new Endpoint(address, headers, options.credentials));
    }
    await connection.open(options.signal);
  } catch (error) {
    await connection.close();
    throw error;
  }
  return new Client(connection);
}

function headersFor(options: ConnectOptions): Metadata {
  const namespace = options.namespace || process.env.THREADD_NAMESPACE || "default";
  const token = (options.token ?? process.env.THREADD_TOKEN ?? "").trim();
  if (/\p{Surrogate}/u.test(namespace)) {
    throw invalid(`the namespace ${JSON.stringify(namespace)} is not valid text`);
  }
  if (/[^ -~]/.test(token))
    throw invalid("the token holds characters that no token has; copy it again");
  const headers = new Metadata();
  headers.set("threadd-namespace", encodeURIComponent(namespace));
  if (token) headers.set("authorization", `Bearer ${token}`);
  return headers;
}

/** Makes and finds threads in one namespace, whose state, records and artifacts are its own. */
export class Client extends Scope implements AsyncDisposable {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    super(connection, { owner: { case: "namespace", value: true } });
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
   * another user or app, the process emits a `ThreaddWarning`.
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
    return { ...pages[0]!, passages: pages.flatMap((page) => page.passages) };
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
   * stands for every thread that has none, so the process emits a `ThreaddWarning`.
   */
  erase(
    request: Init<typeof v1.EraseRequestSchema>,
    options?: CallOptions,
  ): Promise<v1.EraseResponse> {
    if (request.user === "") {
      process.emitWarning(
        "erase with an empty user is for every thread that has no user; is the name missing?",
        "ThreaddWarning",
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
    process.emitWarning(
      `thread ${id} exists with the ${name} ${actual}, so ${wanted} is ignored; change it with update()`,
      "ThreaddWarning",
    );
  }
}
