import type { DescMessage, MessageShape } from "@bufbuild/protobuf";
import { durationMs } from "@bufbuild/protobuf/wkt";
import { platform } from "#platform";

import type { CallOptions, Connection, Method } from "./connection.js";
import {
  failure,
  ignoring,
  LeaseLost,
  Locked,
  messageOf,
  NotFound,
  Unavailable,
} from "./errors.js";
import { type Lease as Grant, ThreadService } from "./generated/v1.js";
import type { Init } from "./requests.js";
import { inBackground, type Timer, durationOf } from "./timing.js";
import { waitInLine } from "./waiter.js";

const RENEWALS_PER_TTL = 3;
// An unreleased lease expires by itself, so Unlock is not worth a long wait.
const UNLOCK_RETRY_MS = 2_000;

export interface LockOptions extends CallOptions {
  /** The name shown to those who are refused; in Node, by default the pid and host. */
  holder?: string;
  /** How long the lease lasts without renewal; 30,000 by default. */
  ttlMs?: number;
  /** How long to stand in line, or Infinity. Waiters are served in the order they came. */
  waitMs?: number;
  /** Take the lease from its holder. */
  preempt?: boolean;
}

/** The right to change a thread's history. It is renewed until it is released or lost. */
export class Lease implements AsyncDisposable {
  /** Goes into requests that are not made through the thread's handle. */
  readonly token: string;
  /** Higher than that of every earlier lease on the thread. */
  readonly fence: bigint;
  readonly #loss = new AbortController();
  /** Aborts, with a `LeaseLost`, if the lease is lost. */
  readonly signal: AbortSignal = this.#loss.signal;
  readonly #connection: Connection;
  readonly #threadId: string;
  readonly #ttl: number;
  readonly #release = new AbortController();
  #expiry: number;
  #renewal?: Timer;

  private constructor(connection: Connection, threadId: string, grant: Grant) {
    this.token = grant.token;
    this.fence = grant.fence;
    this.#connection = connection;
    this.#threadId = threadId;
    this.#ttl = durationMs(grant.ttl!);
    this.#expiry = performance.now() + this.#ttl;
    this.#renewAfter(this.#ttl / RENEWALS_PER_TTL);
    connection.dependents.add(this);
  }

  static async acquire(
    connection: Connection,
    threadId: string,
    options: LockOptions,
  ): Promise<Lease> {
    const { holder = platform.holder(), ttlMs, waitMs = 0, preempt } = options;
    const waiter = { threadId, holder, ttl: durationOf(ttlMs) };
    try {
      const { lease } = await connection.call(
        ThreadService.method.lock,
        { ...waiter, preempt },
        options,
      );
      return new Lease(connection, threadId, lease!);
    } catch (refusal) {
      if (!(refusal instanceof Locked && waitMs > 0)) throw refusal;
      const grant = await waitInLine(connection, waiter, waitMs, options);
      if (!grant) throw refusal;
      return new Lease(connection, threadId, grant);
    }
  }

  get released(): boolean {
    return this.#release.signal.aborted;
  }

  /**
   * Releases the lease. With `failed`, what was accepted and not answered waits for another worker.
   * If the daemon cannot be reached, the lease expires instead.
   */
  async release({ failed = false } = {}): Promise<void> {
    if (this.released) return;
    this.#release.abort();
    clearTimeout(this.#renewal);
    this.#connection.dependents.delete(this);
    const request = { threadId: this.#threadId, leaseToken: this.token, failed };
    const retryForMs = Math.min(this.#connection.retryForMs, UNLOCK_RETRY_MS);
    await this.#connection
      .call(ThreadService.method.unlock, request, { retryForMs })
      .catch(ignoring(Unavailable, NotFound));
  }

  /** Releases the lease as failed, since disposal is not told whether the block threw. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.release({ failed: true });
  }

  /** Makes a write under this lease. */
  async send<I extends DescMessage, O extends DescMessage>(
    method: Method<"unary", I, O>,
    request: Init<I>,
    options?: CallOptions,
  ): Promise<MessageShape<O>> {
    this.signal.throwIfAborted();
    try {
      return await this.#connection.call(method, { ...request, leaseToken: this.token }, options);
    } catch (error) {
      if (error instanceof LeaseLost && !options?.signal?.aborted) this.#lose(error);
      throw error;
    }
  }

  #renewAfter(ms: number): void {
    if (!this.released) this.#renewal = inBackground(ms, () => void this.#renew());
  }

  async #renew(): Promise<void> {
    const interval = this.#ttl / RENEWALS_PER_TTL;
    const asked = performance.now();
    // Share the time left among the daemons, so that a silent one cannot use it all. Allow at least
    // one interval, even if this process was paused past the expiry.
    const timeoutMs = Math.max(
      (this.#expiry - asked) / this.#connection.endpoints.length,
      interval,
    );
    const options = { timeoutMs, retryForMs: timeoutMs, signal: this.#release.signal };
    try {
      await this.send(ThreadService.method.renew, { threadId: this.#threadId }, options);
      this.#expiry = asked + this.#ttl;
      this.#renewAfter(interval);
    } catch (error) {
      if (error instanceof Unavailable && performance.now() < this.#expiry) {
        return this.#renewAfter(interval / RENEWALS_PER_TTL);
      }
      const lease = `the lease on ${JSON.stringify(this.#threadId)}`;
      this.#lose(failure("LEASE_LOST", `${lease} was lost (${messageOf(error)}); lock it again`));
    }
  }

  #lose(error: LeaseLost): void {
    clearTimeout(this.#renewal);
    if (!this.released) this.#loss.abort(error);
  }
}
