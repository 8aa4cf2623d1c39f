import { durationFromMs } from "@bufbuild/protobuf/wkt";

import type { CallOptions, Connection } from "./connection.js";
import { closed, LeaseLost, Locked } from "./errors.js";
import { type Lease, ThreadService, type WaitForLeaseRequestSchema } from "./generated/v1.js";
import type { Rest } from "./requests.js";
import { Stream } from "./streams.js";
import { after, onAbort } from "./timing.js";

const { waitForLease, renew, unlock } = ThreadService.method;

// The daemon ends a wait, so that the place is gone when `lock` throws. It has this long to do so.
const GRACE_MS = 1_000;
const ENDLESS_MS = 365 * 86_400_000;

type Waiter = Rest<typeof WaitForLeaseRequestSchema, "resumeToken" | "timeout"> & {
  threadId: string;
};

/** The lease, once it is this caller's turn, or nothing if `waitMs` passes first. */
export async function waitInLine(
  connection: Connection,
  waiter: Waiter,
  waitMs: number,
  options: CallOptions,
): Promise<Lease | undefined> {
  const leaving = new AbortController();
  const timeUp = Symbol();
  const giveUp = performance.now() + waitMs;
  const timer = after(waitMs + GRACE_MS, () => leaving.abort(timeUp));
  const unlink = onAbort(options.signal, (reason) => leaving.abort(reason));
  // A closing client ends the wait at once, or it could take up a lease that the client releases.
  const wait = { [Symbol.asyncDispose]: async () => leaving.abort(closed()) };
  connection.dependents.add(wait);
  const untilLeft = { ...options, signal: leaving.signal };
  try {
    // A lease that lapsed before it was confirmed is waited for again, from the same place.
    for (let resumeToken = ""; ;) {
      const leftMs = Math.max(Math.ceil(giveUp - performance.now()), 0);
      const timeout = leftMs < ENDLESS_MS ? durationFromMs(leftMs) : undefined;
      for await (const page of Stream.of(
        connection,
        waitForLease,
        { ...waiter, resumeToken, timeout },
        untilLeft,
      )) {
        resumeToken = page.resumeToken || resumeToken;
        const lease =
          page.lease && (await confirm(connection, waiter.threadId, page.lease, options));
        if (lease) return lease;
      }
    }
  } catch (error) {
    if (error === timeUp || error instanceof Locked) return undefined;
    throw error;
  } finally {
    clearTimeout(timer);
    unlink();
    connection.dependents.delete(wait);
  }
}

/** Renews a lease that was handed over, which otherwise lapses in case the waiter has died. */
async function confirm(
  connection: Connection,
  threadId: string,
  { token: leaseToken }: Lease,
  options: CallOptions,
): Promise<Lease | undefined> {
  try {
    return (await connection.call(renew, { threadId, leaseToken }, options)).lease;
  } catch (error) {
    if (options.signal?.aborted) {
      // The renewal may have arrived, and would hold up the line for a whole ttl.
      connection.call(unlock, { threadId, leaseToken }, { retryForMs: 0 }).catch(() => {});
    } else if (error instanceof LeaseLost) {
      return undefined;
    }
    throw error;
  }
}
