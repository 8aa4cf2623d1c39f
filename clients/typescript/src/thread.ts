import type { DescMessage, MessageShape } from "@bufbuild/protobuf";

import type { CallOptions, Connection, Method } from "./connection.js";
import { Draft } from "./draft.js";
import { invalid } from "./errors.js";
import * as v1 from "./generated/v1.js";
import { jsonValues } from "./json.js";
import { Lease, type LockOptions } from "./lease.js";
import { type Init, newRequestId, type Rest } from "./requests.js";
import { Scope } from "./scope.js";
import { Pages, Stream } from "./streams.js";
import { Watch } from "./watch.js";

const store = v1.StoreService.method;
const threads = v1.ThreadService.method;

type NewTurn = Init<typeof v1.TurnSchema>;

/** What moved from the inbox into the history. */
export interface Accepted {
  turns: v1.Turn[];
  /** The thread's head afterwards. */
  head: string;
  /** Whether to reply. It is also true if a holder that failed left turns unanswered. */
  unanswered: boolean;
}

/**
 * A handle that caches nothing. It puts its id into each request, and sends the lease that it holds
 * with every task's writes, so give each competing run its own handle.
 */
export class Thread extends Scope {
  readonly #connection: Connection;
  #lease?: Lease;

  constructor(
    connection: Connection,
    readonly id: string,
    /** Whether the call that gave this handle made the thread. */
    readonly created = false,
  ) {
    super(connection, { owner: { case: "threadId", value: id } });
    this.#connection = connection;
  }

  async info(options?: CallOptions): Promise<v1.Thread> {
    return (await this.#connection.call(store.get, { threadId: this.id }, options)).thread!;
  }

  /** Changes what the request names, and returns the thread's fields. */
  async update(
    request: Rest<typeof v1.UpdateRequestSchema>,
    options?: CallOptions,
  ): Promise<v1.Thread> {
    return (await this.#connection.call(store.update, this.#own(request), options)).thread!;
  }

  /** Removes the thread, and says whether it existed. */
  async delete(
    request: Rest<typeof v1.DeleteRequestSchema> = {},
    options?: CallOptions,
  ): Promise<boolean> {
    // Release first, so that a lost lease cannot fail a forced delete.
    if (request.force) await this.#lease?.release();
    const { existed } = await this.#write(store.delete, this.#own(request), options);
    await this.#lease?.release();
    return existed;
  }

  /** Adds turns, all together. */
  append(
    turns: NewTurn | NewTurn[],
    request: Rest<typeof v1.AppendRequestSchema, "threadId" | "turns"> = {},
    options?: CallOptions,
  ): Promise<v1.AppendResponse> {
    return this.#write(threads.append, this.#own({ ...request, turns: [turns].flat() }), options);
  }

  /** Takes turns off the end. */
  truncate(
    request: Rest<typeof v1.TruncateRequestSchema>,
    options?: CallOptions,
  ): Promise<v1.TruncateResponse> {
    return this.#write(threads.truncate, this.#own(request), options);
  }

  /**
   * Sets an annotation of the turn with this seq or id to a JSON value or, with `undefined`,
   * deletes it. It needs no lease.
   */
  async annotate(
    turn: bigint | number | string,
    name: string,
    value: unknown,
    options: CallOptions & { requestId?: string } = {},
  ): Promise<void> {
    // Protobuf encodes a number as it does a bigint, and refuses a fraction.
    const position = typeof turn === "string" ? { turnId: turn } : { turn: turn as bigint };
    const request = {
      requestId: options.requestId,
      ...position,
      ...(value === undefined
        ? { deleteNames: [name] }
        : { values: jsonValues({ [name]: value }) }),
    };
    await this.#connection.call(threads.annotate, this.#own(request), options);
  }

  /** As `Client.redact`, for texts in this thread or for one of its turns. It needs no lease. */
  async redact(
    request: Rest<typeof v1.RedactRequestSchema>,
    options?: CallOptions,
  ): Promise<v1.Redaction[]> {
    if (!this.id) throw invalid("the thread's id is empty, which would redact every thread");
    const pages = Stream.of(this.#connection, store.redact, this.#own(request), options);
    return pages.flatMap((page) => page.redactions).all();
  }

  /** As `append`, but to the inbox. It needs no lease, and leaves the head alone. */
  enqueue(
    turns: NewTurn | NewTurn[],
    request: Rest<typeof v1.EnqueueRequestSchema, "threadId" | "turns"> = {},
    options?: CallOptions,
  ): Promise<v1.EnqueueResponse> {
    return this.#connection.call(
      threads.enqueue,
      this.#own({ ...request, turns: [turns].flat() }),
      options,
    );
  }

  /** The turns that wait in the inbox, oldest first. Their `seq` is 0. */
  inbox(options?: CallOptions): Stream<v1.Turn> {
    const pages = Stream.of(this.#connection, threads.readInbox, { threadId: this.id }, options);
    return pages.flatMap((page) => page.turns);
  }

  /** Moves all that waits in the inbox to the end of the history, and returns it. */
  async accept(
    request: Rest<typeof v1.AcceptRequestSchema> = {},
    options?: CallOptions,
  ): Promise<Accepted> {
    const { range, head, unanswered } = await this.#write(
      threads.accept,
      this.#own(request),
      options,
    );
    return { turns: range ? await this.turns({ range }, options).all() : [], head, unanswered };
  }

  /** Turns from one moment in the history. */
  turns(request: Rest<typeof v1.ReadRequestSchema> = {}, options?: CallOptions): Stream<v1.Turn> {
    const pages = Stream.of(this.#connection, threads.read, this.#own(request), options);
    return pages.flatMap((page) => page.turns);
  }

  /** Those turns all at once, with the head and the cursor of that moment. */
  async read(
    request: Rest<typeof v1.ReadRequestSchema> = {},
    options?: CallOptions,
  ): Promise<v1.ReadResponse> {
    const pages = await Stream.of(
      this.#connection,
      threads.read,
      this.#own(request),
      options,
    ).all();
    return Object.assign(pages.at(-1)!, { turns: pages.flatMap((page) => page.turns) });
  }

  /** The history as the fields of a valid request to a model, in JSON. */
  context(
    request: Rest<typeof v1.ContextRequestSchema>,
    options?: CallOptions,
  ): Promise<v1.ContextResponse> {
    return this.#connection.call(threads.context, this.#own(request), options);
  }

  /** Makes a thread that shares this one's first turns, by default all. */
  async fork(
    request: Rest<typeof v1.CreateForkRequestSchema, "sourceId"> = {},
    options?: CallOptions,
  ): Promise<Thread> {
    const { createFork } = v1.ForkService.method;
    const { thread } = await this.#connection.call(
      createFork,
      { ...request, sourceId: this.id },
      options,
    );
    return new Thread(this.#connection, thread!.id, true);
  }

  /** Takes the lease, or throws `Locked`. A signal aborts the wait, not the lease. */
  async lock(options: LockOptions = {}): Promise<Lease> {
    return (this.#lease = await Lease.acquire(this.#connection, this.id, options));
  }

  /** Does some work under the lease. If the work throws, the lease is released as failed. */
  async withLock<T>(options: LockOptions, work: (lease: Lease) => Promise<T>): Promise<T> {
    const lease = await this.lock(options);
    try {
      const result = await work(lease);
      await lease.release();
      return result;
    } catch (error) {
      // If this fails too, the lease lapses, and the work's error is the one to report.
      await lease.release({ failed: true }).catch(() => {});
      throw error;
    }
  }

  /** Follows the thread's changes after the request's cursor, or from now, and its drafts. */
  async watch(
    request: Rest<typeof v1.WatchRequestSchema> = {},
    options?: CallOptions,
  ): Promise<Watch> {
    const pages = new Pages(this.#connection, threads.watch, this.#own(request), options);
    return Watch.open(pages, request.cursor ?? "", this.#connection.closed);
  }

  /** Begins a reply whose fragments the thread's watchers see. */
  draft(author = ""): Draft {
    const header = this.#own({ draftId: newRequestId(), author });
    return new Draft(this.#connection, (request) =>
      this.#write(threads.publish, { ...request, ...header }, { retryForMs: 0 }),
    );
  }

  #own<Fields>(request: Fields): Fields & { threadId: string } {
    return { ...request, threadId: this.id };
  }

  #write<I extends DescMessage, O extends DescMessage>(
    method: Method<"unary", I, O>,
    request: Init<I>,
    options?: CallOptions,
  ): Promise<MessageShape<O>> {
    if (this.#lease && !this.#lease.released) return this.#lease.send(method, request, options);
    return this.#connection.call(method, request, options);
  }
}
