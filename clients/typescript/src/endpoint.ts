import { fromBinary } from "@bufbuild/protobuf";
import { BinaryReader } from "@bufbuild/protobuf/wire";
import { AnySchema } from "@bufbuild/protobuf/wkt";
import * as grpc from "@grpc/grpc-js";

import { parse } from "./addresses.js";
import { failure, type ThreaddError, Unavailable } from "./errors.js";
import { ErrorSchema } from "./generated/v1.js";
import { tlsFor } from "./tls.js";

const CONNECT_MS = 5_000;
const OPTIONS: grpc.ChannelOptions = {
  // Leave message sizes to the daemon's limit, so that raising it needs no change here.
  "grpc.max_receive_message_length": -1,
  // Keep the backoff short and private to the channel, to find a restarted daemon at once.
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 250,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.enable_http_proxy": 0,
  "grpc.enable_retries": 0,
  "grpc.service_config_disable_resolution": 1,
};
// A dead host closes no connection. Keepalives detect it in time to renew a lease elsewhere.
const PINGS = { "grpc.keepalive_time_ms": 10_000, "grpc.keepalive_timeout_ms": 5_000 };

const unchanged = (bytes: Buffer) => bytes;

/** The channel to one daemon. It carries bytes, and throws typed errors. */
export class Endpoint {
  readonly #client: grpc.Client;
  readonly #headers: grpc.Metadata;
  readonly #local: boolean;
  readonly #secure: boolean;

  constructor(
    readonly address: string,
    headers: grpc.Metadata,
    credentials?: grpc.ChannelCredentials,
  ) {
    const { target, host } = parse(address);
    const tls = host ? (credentials ?? tlsFor(host)) : undefined;
    const options = host ? { ...OPTIONS, ...PINGS } : OPTIONS;
    this.#client = new grpc.Client(target, tls ?? grpc.credentials.createInsecure(), options);
    this.#headers = headers;
    this.#local = !host;
    this.#secure = Boolean(tls);
  }

  close(): void {
    this.#client.close();
  }

  /**
   * Makes a call of any kind, since on the wire all are two streams. It ends when the signal
   * aborts or the generator is left.
   */
  async *exchange(
    path: string,
    requests: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
    signal: AbortSignal,
  ): AsyncGenerator<Uint8Array, void> {
    signal.throwIfAborted();
    const call = this.#client.makeBidiStreamRequest(
      path,
      unchanged,
      unchanged,
      this.#headers.clone(),
    );
    // Cancelling raises an error, perhaps after the last listener has gone.
    call.on("error", () => {});
    let cause: unknown;
    const cancel = (reason: unknown) => {
      cause ??= reason;
      call.cancel();
    };
    const abort = () => cancel(signal.reason);
    signal.addEventListener("abort", abort);
    const connecting = this.#limitConnecting(cancel);
    send(call, requests).catch(cancel);
    try {
      yield* call;
    } catch (error) {
      throw cause ?? this.#typed(error as grpc.ServiceError);
    } finally {
      clearTimeout(connecting);
      signal.removeEventListener("abort", abort);
      call.cancel();
    }
  }

  silence(): ThreaddError {
    return this.unavailable(`the daemon at ${this.address} did not answer within the timeout`);
  }

  unavailable(message: string): ThreaddError {
    return failure("UNAVAILABLE", message, { address: this.address });
  }

  /** Limits the time to connect, or a dead host would leave no time to fail over. */
  #limitConnecting(cancel: (reason: unknown) => void): NodeJS.Timeout | undefined {
    const state = () => this.#client.getChannel().getConnectivityState(false);
    if (this.#local || state() === grpc.connectivityState.READY) return undefined;
    return setTimeout(() => {
      if (state() === grpc.connectivityState.CONNECTING) cancel(this.#unreachable("no answer"));
    }, CONNECT_MS);
  }

  #typed({ code, details, metadata }: grpc.ServiceError): ThreaddError {
    const info = errorInfo(metadata);
    if (info) {
      const error = failure(info.reason, details, info.metadata);
      if (error instanceof Unavailable) error.metadata.address = this.address;
      return error;
    }
    const name = grpc.status[code];
    if (name === "UNIMPLEMENTED") {
      const remedy = this.#local
        ? "upgrade threadd, run `threadd stop`, and start it again"
        : "upgrade threadd on its host, and restart it there";
      const problem = "does not know this call, so it is older than this client";
      return failure(name, `the daemon at ${this.address} ${problem}; ${remedy}`);
    }
    if (name === "RESOURCE_EXHAUSTED" && details.includes("larger than max")) {
      const message = `the message is past the limit max_request_bytes (${details}); use smaller calls`;
      return failure("LIMIT_EXCEEDED", message, { limit: "max_request_bytes" });
    }
    if (name === "UNAVAILABLE" || name === "CANCELLED" || details.includes("RST_STREAM")) {
      return this.#unreachable(details);
    }
    if (name === "UNAUTHENTICATED" || name === "PERMISSION_DENIED") {
      return failure(name, `${this.address} refused the call: ${details}`);
    }
    return failure("INTERNAL", `the call to ${this.address} failed with ${name}: ${details}`);
  }

  #unreachable(details: string): ThreaddError {
    const cause = details.replace(/^.*Last error: |\. Resolution note: $/gs, "");
    // When only one side uses TLS, gRPC says little more than that the socket closed.
    const how = this.#local ? "" : this.#secure ? " with TLS" : " without TLS";
    const command = this.#local ? "threadd serve" : "threadd serve --listen HOST:PORT";
    const remedy = `if none runs there, start one with \`${command}\``;
    return this.unavailable(
      `cannot reach the daemon at ${this.address}${how} (${cause}); ${remedy}`,
    );
  }
}

async function send(
  call: grpc.ClientDuplexStream<Buffer, Buffer>,
  requests: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
): Promise<void> {
  for await (const { buffer, byteOffset, byteLength } of requests) {
    await new Promise((sent) => call.write(Buffer.from(buffer, byteOffset, byteLength), sent));
    if (call.destroyed) return;
  }
  call.end();
}

/** The `google.rpc.ErrorInfo` among the details of a `google.rpc.Status`. */
function errorInfo(trailers: grpc.Metadata) {
  const DETAILS = 3;
  for (const status of trailers.get("grpc-status-details-bin")) {
    const reader = new BinaryReader(status as Buffer);
    while (reader.pos < reader.len) {
      const [field, type] = reader.tag();
      if (field !== DETAILS) {
        reader.skip(type);
        continue;
      }
      const { typeUrl, value } = fromBinary(AnySchema, reader.bytes());
      if (typeUrl.endsWith("/google.rpc.ErrorInfo")) {
        // Our Error has the same layout, with its message in the place of the domain.
        const info = fromBinary(ErrorSchema, value);
        if (info.message === "threadd") return info;
      }
    }
  }
  return undefined;
}
