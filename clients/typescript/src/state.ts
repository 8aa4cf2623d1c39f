import type { CallOptions, Connection } from "./connection.js";
import { type Scope, ThreadService } from "./generated/v1.js";
import { parseValues, stringify } from "./json.js";

/** JSON values by key. Nothing is cached. An integer too large for a number is a bigint. */
export class State {
  readonly #connection: Connection;
  readonly #scope: Scope;

  constructor(connection: Connection, scope: Scope) {
    this.#connection = connection;
    this.#scope = scope;
  }

  /** The values of those keys that are set, or the whole state if no key is given. */
  async read(keys: string[] = [], options?: CallOptions): Promise<Record<string, unknown>> {
    const request = { scope: this.#scope, keys };
    const { values } = await this.#connection.call(ThreadService.method.getState, request, options);
    return parseValues(values);
  }

  /**
   * Sets keys all together, deletes those given as `undefined`, and returns those that changed.
   * Throws `Conflict` unless each key in `expected` has that value, or none for `undefined`.
   */
  async write(
    values: Record<string, unknown>,
    options: CallOptions & { expected?: Record<string, unknown>; requestId?: string } = {},
  ): Promise<string[]> {
    const entries = Object.entries(values);
    const request = {
      requestId: options.requestId,
      scope: this.#scope,
      values: texts(entries.filter(([, value]) => value !== undefined)),
      deleteKeys: entries.filter(([, value]) => value === undefined).map(([key]) => key),
      expected: texts(Object.entries(options.expected ?? {})),
    };
    return (await this.#connection.call(ThreadService.method.setState, request, options))
      .changedKeys;
  }

  /** The key's value, or `undefined` if it is not set. */
  async get(key: string, options?: CallOptions): Promise<unknown> {
    return Object.values(await this.read([key], options))[0];
  }

  async set(key: string, value: unknown, options?: CallOptions): Promise<void> {
    await this.write({ [key]: value }, options);
  }
}

function texts(entries: [string, unknown][]): Record<string, string> {
  return Object.fromEntries(
    entries.map(([key, value]) => [
      key,
      value === undefined ? "" : stringify(value, `the value of ${JSON.stringify(key)}`),
    ]),
  );
}
