import type { WriteResult } from "./generated/v1.js";

/** Any failure of threadd. Branch on the class or on `reason`, never on the message. */
export class ThreaddError extends Error {
  constructor(
    /** A name of `v1.ErrorReason`, such as `HEAD_MOVED`. */
    readonly reason: string,
    message: string,
    /** Facts for programs. */
    readonly metadata: Record<string, string> = {},
  ) {
    super(message);
    this.name = new.target.name;
  }
}

/** The request is malformed or past a limit. */
export class InvalidInput extends ThreaddError {}
/** The thread, turn, artifact or state key does not exist. */
export class NotFound extends ThreaddError {}
/** The store is not as the request expected. */
export class Conflict extends ThreaddError {}
/** Someone else, named in `metadata.holder`, has the lease. */
export class Locked extends ThreaddError {}
/** The caller's own lease lapsed or was taken. */
export class LeaseLost extends Locked {}
/** The log no longer reaches back to a watch's cursor. */
export class CursorExpired extends ThreaddError {}
/** The token is missing, wrong, expired or revoked. */
export class Unauthenticated extends ThreaddError {}
/** The token does not allow the call. */
export class PermissionDenied extends ThreaddError {}
/** The daemon cannot serve now. A write may have happened: repeat it with `metadata.request_id`. */
export class Unavailable extends ThreaddError {}
/** The token is past its rate limit, and the call changed nothing. */
export class RateLimited extends Unavailable {
  /** The time after which the daemon will take the call. */
  get retryAfterMs(): number {
    return Math.ceil(1000 * Number(this.metadata.retry_after ?? 1));
  }
}

const CLASSES: Record<string, typeof ThreaddError> = {
  INVALID_INPUT: InvalidInput,
  OUT_OF_RANGE: InvalidInput,
  LIMIT_EXCEEDED: InvalidInput,
  THREAD_NOT_FOUND: NotFound,
  TURN_NOT_FOUND: NotFound,
  ARTIFACT_NOT_FOUND: NotFound,
  STATE_KEY_NOT_FOUND: NotFound,
  THREAD_EXISTS: Conflict,
  TURN_ID_REUSED: Conflict,
  REQUEST_ID_REUSED: Conflict,
  TOKEN_EXISTS: Conflict,
  HEAD_MOVED: Conflict,
  VERSION_MOVED: Conflict,
  STATE_MISMATCH: Conflict,
  RECORD_MISMATCH: Conflict,
  LOCKED: Locked,
  LEASE_LOST: LeaseLost,
  CURSOR_EXPIRED: CursorExpired,
  UNAUTHENTICATED: Unauthenticated,
  PERMISSION_DENIED: PermissionDenied,
  UNAVAILABLE: Unavailable,
  OVERLOADED: Unavailable,
  DISK_FULL: Unavailable,
  RATE_LIMITED: RateLimited,
};

/** The error for a reason. A reason from a newer daemon gives the base class. */
export function failure(
  reason: string,
  message: string,
  metadata?: Record<string, string>,
): ThreaddError {
  return new (CLASSES[reason] ?? ThreaddError)(reason, message, metadata);
}

/** The error of one write in a Batch, unless the write succeeded. */
export function failureOf({ result }: WriteResult): ThreaddError | undefined {
  if (result.case !== "error") return undefined;
  return failure(result.value.reason, result.value.message, result.value.metadata);
}

export function invalid(message: string): ThreaddError {
  return failure("INVALID_INPUT", message);
}

export function closed(): ThreaddError {
  return failure("UNAVAILABLE", "the client is closed; connect again");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Whether another attempt may fare better. */
export function transient(error: unknown): error is Unavailable {
  return error instanceof Unavailable && error.reason !== "DISK_FULL";
}

/** Makes a `catch` handler that swallows errors of these classes. */
export function ignoring(...classes: (typeof ThreaddError)[]): (error: unknown) => undefined {
  return (error) => {
    if (!classes.some((kind) => error instanceof kind)) throw error;
  };
}
