import type { CallOptions, Connection } from "./connection.js";
import { closed, LeaseLost } from "./errors.js";
import { type Lease, ThreadService, type WaitForLeaseRequestSchema } from "./generated/v1.js";
import type { Rest } from "./requests.js";
import { Stream } from "./streams.js";
import { after, onAbort } from "./timing.js";

const { waitForLease, renew, unlock } = ThreadService.method;

type Waiter = Rest<typeof WaitForLeaseRequestSchema, "resumeToken"> & { threadId: string };

/** The lease, once it is this caller's turn, or nothing if `waitMs` passes first. */
export async function waitInLine(
  connection: Connection,
  waiter: Waiter,
  waitMs: number,
  options: CallOptions,
): Promise<Lease | undefined> {
  const leaving = new AbortController();
  const timeUp = Symbol();
  const timer = after(waitMs, () => leaving.abort(timeUp));
  const unlink = onAbort(options.signal, (reason) => leaving.abort(reason));
  // A closing client ends the wait at once, or it could take up a lease that the client releases.
  const wait = { [Symbol.asyncDispose]: async () => leaving.abort(closed()) };
  connection.dependents.add(wait);
  const untilLeft = { ...options, signal: leaving.signal };
  try {
    // A lease that lapsed before it was confirmed is waited for again, from the same place.
    for (let resumeToken = ""; ;) {
      for await (const page of Stream.of(
        connection,
        waitForLease,
        { ...waiter, resumeToken },
        untilLeft,
      )) {
        resumeToken = page.resumeToken || resumeToken;
        const lease =
          page.lease && (await confirm(connection, waiter.threadId, page.lease, options));
        if (lease) return lease;
      }
    }
  } catch (error) {
    if (error === timeUp) return undefined;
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
