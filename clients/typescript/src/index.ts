/// <reference lib="esnext.disposable" preserve="true" />

export type { TokenSource } from "./caller.js";
export { Client, connect, type ConnectOptions, type MintTokenOptions } from "./client.js";
export type { CallOptions } from "./connection.js";
export type { Draft } from "./draft.js";
export {
  Conflict,
  CursorExpired,
  InvalidInput,
  LeaseLost,
  Locked,
  NotFound,
  PermissionDenied,
  RateLimited,
  ThreaddError,
  Unauthenticated,
  Unavailable,
  failureOf,
} from "./errors.js";
export * as v1 from "./generated/v1.js";
export { jsonValues, parseValues } from "./json.js";
export type { Lease, LockOptions } from "./lease.js";
export { Change, type Key, type KeyRange, type Records } from "./records.js";
export type { Scope } from "./scope.js";
export type { State } from "./state.js";
export type { Stream } from "./streams.js";
export type { Accepted, Thread } from "./thread.js";
export { annotationsOf, native, text, textOf } from "./turns.js";
export type { Watch } from "./watch.js";
