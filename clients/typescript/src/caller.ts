import { invalid } from "./errors.js";
import { unlessAborted } from "./timing.js";

/** A token's secret, or a function that gets a new one. */
export type TokenSource = string | (() => string | Promise<string>);

/** Who makes the calls: a namespace, and a token that may have to be renewed. */
export class Caller {
  /** What each request carries. A renewal replaces the object. */
  headers: Record<string, string>;
  readonly #source?: () => string | Promise<string>;
  #stale = false;
  #renewal?: Promise<void>;

  constructor(
    readonly namespace: string,
    token: TokenSource,
  ) {
    if (/\p{Surrogate}/u.test(namespace)) {
      throw invalid(`the namespace ${JSON.stringify(namespace)} is not valid text`);
    }
    this.headers = { "threadd-namespace": encodeURIComponent(namespace) };
    if (typeof token === "function") {
      this.#source = token;
      this.#stale = true;
    } else {
      this.#use(token);
    }
  }

  /** Gets a token if one is needed. Calls that wait at the same time share it. */
  async prepare(signal: AbortSignal): Promise<void> {
    if (!this.#stale) return;
    const renewal = (this.#renewal ??= this.#renew());
    try {
      await unlessAborted(renewal, signal);
    } finally {
      // After a failure or a timeout, the next call asks again.
      if (this.#renewal === renewal) this.#renewal = undefined;
    }
  }

  /** Notes that the daemon refused these headers, and says whether others can be had. */
  refused(headers: object): boolean {
    if (!this.#source) return false;
    if (headers === this.headers) this.#stale = true;
    return true;
  }

  async #renew(): Promise<void> {
    const source = this.#source!;
    this.#use(await source());
    this.#stale = false;
  }

  #use(token: unknown): void {
    if (typeof token !== "string") {
      throw invalid(`the token cannot be of type ${typeof token}: give its secret, as text`);
    }
    const secret = token.trim();
    if (/[^ -~]/.test(secret)) {
      throw invalid("the token holds characters that no token has; copy it again");
    }
    const { authorization: _, ...others } = this.headers;
    this.headers = secret ? { ...others, authorization: `Bearer ${secret}` } : others;
  }
}
