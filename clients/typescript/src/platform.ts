// What the client needs of its runtime, for any that has the web's APIs. In Node, package.json maps
// `#platform` to node/platform.ts instead.

import type { Caller } from "./caller.js";
import type { ConnectOptions } from "./client.js";
import type { Endpoint } from "./endpoint.js";
import { invalid } from "./errors.js";
import { HttpEndpoint } from "./http.js";

/** A `Buffer` in Node, and a plain `Uint8Array` elsewhere. */
export type Bytes = typeof globalThis extends { Buffer: { concat(list: never[]): infer Buffer } }
  ? Buffer
  : Uint8Array;

export interface Platform {
  /** The value of an environment variable. */
  variable(name: string): string | undefined;
  /** The daemons that the options name, or that are found without them. */
  endpoints(options: ConnectOptions, caller: Caller): Iterable<Endpoint>;
  /** The name under which this program holds a lease. */
  holder(): string;
  warn(message: string): void;
  /** Gives the same bytes the type that this runtime's programs expect. */
  bytes(data: Uint8Array): Bytes;
  /** Lets any number of calls listen to a signal. */
  share(signal: AbortSignal): void;
}

export const platform: Platform = {
  // Some edge runtimes have `process.env`, and nothing else of Node.
  variable: (name) => globalThis.process?.env?.[name],

  endpoints(options, caller) {
    const list = options.address || this.variable("THREADD_ADDR") || "";
    const addresses = list.split(/\s*,\s*/).filter(Boolean);
    if (!addresses.length) throw invalid("give an address: the URL of `threadd serve --http`");
    return addresses.map((address) => new HttpEndpoint(address.trim(), caller, options.fetch));
  },

  holder: () => (globalThis.location ? `a page of ${location.host}` : "a worker"),
  warn: (message) => console.warn(`ThreaddWarning: ${message}`),
  bytes: (data) => data as Bytes,
  share() {},
};
