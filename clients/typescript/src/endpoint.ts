import {
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageShape,
} from "@bufbuild/protobuf";

import { failure, type ThreaddError, Unavailable } from "./errors.js";
import { ErrorSchema } from "./generated/v1.js";

/** The encoded messages that a call sends. Only an upload has more than one. */
export type Requests = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

/** A packed detail of a failed call. */
export interface Detail {
  type: string;
  value: Uint8Array;
}

/** The way to one daemon, by gRPC or over HTTP. It throws typed errors. */
export abstract class Endpoint {
  constructor(readonly address: string) {}

  /** Makes a call of any kind. It ends when the signal aborts or the generator is left. */
  abstract exchange<O extends DescMessage>(
    method: DescMethod & { output: O },
    requests: Requests,
    signal: AbortSignal,
  ): AsyncGenerator<MessageShape<O>, void>;

  close(): void {}

  silence(): ThreaddError {
    return this.unavailable(`the daemon at ${this.address} did not answer within the timeout`);
  }

  protected unavailable(message: string): ThreaddError {
    return failure("UNAVAILABLE", message, { address: this.address });
  }

  protected unimplemented(remedy = "upgrade threadd on its host, and restart it there") {
    const problem = "does not know this call, so it is older than this client";
    return failure("UNIMPLEMENTED", `the daemon at ${this.address} ${problem}; ${remedy}`);
  }

  protected tooLarge(cause: string): ThreaddError {
    const message = `the message is past the limit max_request_bytes (${cause}); use smaller calls`;
    return failure("LIMIT_EXCEEDED", message, { limit: "max_request_bytes" });
  }

  /** The daemon's own refusal, if the details hold its `google.rpc.ErrorInfo`. */
  protected refusal(message: string, details: Iterable<Detail>): ThreaddError | undefined {
    for (const { type, value } of details) {
      if (type !== "google.rpc.ErrorInfo") continue;
      // Our Error has the same layout, with its message in the place of the domain.
      const info = fromBinary(ErrorSchema, value);
      if (info.message !== "threadd") continue;
      const error = failure(info.reason, message, info.metadata);
      if (error instanceof Unavailable) error.metadata.address = this.address;
      return error;
    }
    return undefined;
  }
}
