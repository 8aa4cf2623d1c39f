import { type Duration, durationFromMs } from "@bufbuild/protobuf/wkt";

import { invalid } from "./errors.js";

const LONGEST_PAUSE_MS = 250;
// A timer that is set for longer fires at once.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export type Timer = ReturnType<typeof setTimeout>;

export function durationOf(ms: number | undefined, name = "ttlMs"): Duration | undefined {
  if (ms === undefined) return undefined;
  if (!Number.isFinite(ms)) throw invalid(`${name} cannot be ${ms}: give a finite number`);
  return durationFromMs(ms);
}

/** Like `setTimeout`, but sets no timer for Infinity. */
export function after(ms: number, action: () => void): Timer | undefined {
  return ms === Infinity ? undefined : setTimeout(action, Math.min(ms, LONGEST_TIMER_MS));
}

/** Like `after`, but the timer does not keep Node running. Elsewhere a timer is only a number. */
export function inBackground(ms: number, action: () => void): Timer | undefined {
  const timer = after(ms, action);
  timer?.unref?.();
  return timer;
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

/** The promise's outcome, or the signal's reason if it aborts first. */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    promise.then(resolve, reject).finally(onAbort(signal, reject));
  });
}

/** Spaces out attempts. */
export class Pace {
  #start: number | undefined;
  #step = 10;

  /** Waits before another attempt, for more than `leastMs`; false if there is no time for one. */
  async pause(
    within: number,
    deadline: number,
    signal?: AbortSignal,
    leastMs = 0,
  ): Promise<boolean> {
    const now = performance.now();
    this.#start ??= now;
    this.#step = Math.min(2 * this.#step, LONGEST_PAUSE_MS);
    const pause = leastMs + (this.#step * (1 + Math.random())) / 2;
    if (now + pause >= Math.min(this.#start + within, deadline)) return false;
    await sleep(pause, signal);
    return true;
  }
}
