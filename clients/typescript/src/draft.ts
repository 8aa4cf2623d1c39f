import { create, toBinary } from "@bufbuild/protobuf";
import { durationMs } from "@bufbuild/protobuf/wkt";

import type { Connection } from "./connection.js";
import {
  ignoring,
  invalid,
  InvalidInput,
  RateLimited,
  ThreaddError,
  Unavailable,
} from "./errors.js";
import { DeltaSchema, type PublishRequestSchema, type PublishResponse } from "./generated/v1.js";
import type { Init, Rest } from "./requests.js";
import { inBackground, type Timer } from "./timing.js";

const HEARTBEATS_PER_TIMEOUT = 3;
// The daemon takes at most 1 MiB in one Publish.
const PIECE_BYTES = 256 * 1024;
const PIECE_DELTAS = 1_000;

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
  #notBefore = 0;
  #closed = false;
  #interval = 1_000;
  #heartbeat?: Timer;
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
      await this.#deliver(deltas);
      this.#deltas.push(...deltas);
      clearTimeout(this.#heartbeat);
      // A heartbeat's error is dropped, since the caller's next fragment will meet it too.
      this.#heartbeat = inBackground(this.#interval, () => this.publish().catch(() => {}));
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

  /** Sends what waits, and then the deltas. Under a rate limit it lets them all wait. */
  async #deliver(deltas: Init<typeof DeltaSchema>[]): Promise<void> {
    if (performance.now() < this.#notBefore) return;
    try {
      await this.#catchUp();
      await this.#extend(deltas);
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      if (error instanceof RateLimited) this.#notBefore = performance.now() + error.retryAfterMs;
    }
  }

  /** Sends the deltas that the daemon lacks, in pieces that each fit in one call. */
  async #catchUp(): Promise<void> {
    while (this.#published < this.#deltas.length) {
      const piece = pieceOf(this.#deltas.slice(this.#published, this.#published + PIECE_DELTAS));
      try {
        await this.#extend(piece);
      } catch (error) {
        if (!(error instanceof InvalidInput)) throw error;
        // It was given while the daemon was down, and would block every later delta.
        this.#deltas.splice(this.#published, piece.length);
      }
    }
  }

  async #extend(deltas: Init<typeof DeltaSchema>[]): Promise<void> {
    const reply = await this.#send({ offset: BigInt(this.#published), deltas });
    this.#published += deltas.length;
    if (reply.timeout) this.#interval = durationMs(reply.timeout) / HEARTBEATS_PER_TIMEOUT;
  }

  #inOrder(work: () => Promise<void>): Promise<void> {
    const done = this.#earlier.then(work);
    this.#earlier = done.catch(() => {});
    return done;
  }
}

/** As many of the first deltas as fit in a piece, and at least one. */
function pieceOf(deltas: Init<typeof DeltaSchema>[]): Init<typeof DeltaSchema>[] {
  let size = 0;
  return deltas.filter((delta, index) => {
    size += toBinary(DeltaSchema, create(DeltaSchema, delta)).length;
    return index === 0 || size <= PIECE_BYTES;
  });
}
