import { durationMs } from "@bufbuild/protobuf/wkt";

import type { Connection } from "./connection.js";
import { ignoring, invalid, ThreaddError, Unavailable } from "./errors.js";
import type { DeltaSchema, PublishRequestSchema, PublishResponse } from "./generated/v1.js";
import type { Init, Rest } from "./requests.js";

const HEARTBEATS_PER_TIMEOUT = 3;

type Publish = (request: Rest<typeof PublishRequestSchema>) => Promise<PublishResponse>;

/**
 * A reply in the making. Appending an assistant turn ends it; closing it before that abandons it.
 * Fragments are best effort: while the daemon is down they wait, and nothing is thrown.
 */
export class Draft implements AsyncDisposable {
  readonly #connection: Connection;
  readonly #send: Publish;
  readonly #deltas: Init<typeof DeltaSchema>[] = [];
  #published = 0;
  #outages = 0;
  #closed = false;
  #interval = 1_000;
  #heartbeat?: NodeJS.Timeout;
  #earlier: Promise<unknown> = Promise.resolve();

  constructor(connection: Connection, send: Publish) {
    this.#connection = connection;
    this.#send = send;
    connection.dependents.add(this);
  }

  /** Publishes more prose. */
  text(value: string): Promise<void> {
    return this.publish({ kind: { case: "text", value } });
  }

  /** Publishes fragments of any kind. They keep their order, even if calls are not awaited. */
  publish(...deltas: Init<typeof DeltaSchema>[]): Promise<void> {
    return this.#inOrder(async () => {
      if (this.#closed) throw invalid("the draft is closed; begin another");
      // A new or restarted daemon has none of the deltas, so resend them all.
      if (this.#outages !== this.#connection.outages) this.#published = 0;
      this.#outages = this.#connection.outages;
      const unsent = [...this.#deltas.slice(this.#published), ...deltas];
      const request = { offset: BigInt(this.#published), deltas: unsent };
      const reply = await this.#send(request).catch(ignoring(Unavailable));
      this.#deltas.push(...deltas);
      if (reply) this.#published = this.#deltas.length;
      if (reply?.timeout) this.#interval = durationMs(reply.timeout) / HEARTBEATS_PER_TIMEOUT;
      clearTimeout(this.#heartbeat);
      // A heartbeat's error is dropped, since the caller's next fragment will meet it too.
      this.#heartbeat = setTimeout(() => this.publish().catch(() => {}), this.#interval).unref();
    });
  }

  close(): Promise<void> {
    return this.#inOrder(async () => {
      const begun = !this.#closed && this.#heartbeat;
      this.#closed = true;
      this.#connection.dependents.delete(this);
      clearTimeout(this.#heartbeat);
      // The daemon drops a silent draft anyway.
      if (begun) await this.#send({ abandon: true }).catch(ignoring(ThreaddError));
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #inOrder(work: () => Promise<void>): Promise<void> {
    const done = this.#earlier.then(work);
    this.#earlier = done.catch(() => {});
    return done;
  }
}
