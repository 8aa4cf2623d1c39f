import { type Duration, durationFromMs } from "@bufbuild/protobuf/wkt";

import { invalid } from "./errors.js";

const LONGEST_PAUSE_MS = 250;
// A timer that is set for longer fires at once.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function ttlOf(ms: number | undefined): Duration | undefined {
  if (ms === undefined) return undefined;
  if (!Number.isFinite(ms)) throw invalid(`ttlMs cannot be ${ms}: give a finite number`);
  return durationFromMs(ms);
}

/** Like `setTimeout`, but sets no timer for Infinity. */
export function after(ms: number, action: () => void): NodeJS.Timeout | undefined {
  return ms === Infinity ? undefined : setTimeout(action, Math.min(ms, LONGEST_TIMER_MS));
}

export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const timer = after(ms, () => {
      unlink();
      resolve();
    });
    const unlink = onAbort(signal, (reason) => {
      clearTimeout(timer);
      reject(reason);
    });
  });
}

/** Runs the action when the signal aborts. Call the returned function to unsubscribe. */
export function onAbort(
  signal: AbortSignal | undefined,
  action: (reason: unknown) => void,
): () => void {
  const listener = () => action(signal?.reason);
  if (signal?.aborted) listener();
  signal?.addEventListener("abort", listener, { once: true });
  return () => signal?.removeEventListener("abort", listener);
}

/** Spaces out attempts. */
export class Pace {
  #start: number | undefined;
  #step = 10;

  /** Waits before another attempt; false if there is no time for one. */
  async pause(within: number, deadline: number, signal?: AbortSignal): Promise<boolean> {
    const now = performance.now();
    this.#start ??= now;
    this.#step = Math.min(2 * this.#step, LONGEST_PAUSE_MS);
    const pause = (this.#step * (1 + Math.random())) / 2;
    if (now + pause >= Math.min(this.#start + within, deadline)) return false;
    await sleep(pause, signal);
    return true;
  }
}
