import {
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageShape,
} from "@bufbuild/protobuf";
import { BinaryReader } from "@bufbuild/protobuf/wire";
import { AnySchema } from "@bufbuild/protobuf/wkt";
import * as grpc from "@grpc/grpc-js";

import type { Caller } from "../caller.js";
import { type Detail, Endpoint, type Requests } from "../endpoint.js";
import { failure, type ThreaddError } from "../errors.js";
import { parse } from "./addresses.js";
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

/** The gRPC channel to one daemon, over its socket or TCP. */
export class GrpcEndpoint extends Endpoint {
  readonly #client: grpc.Client;
  readonly #caller: Caller;
  readonly #local: boolean;
  readonly #secure: boolean;

  constructor(address: string, caller: Caller, credentials?: grpc.ChannelCredentials) {
    super(address);
    const { target, host } = parse(address);
    const tls = host ? (credentials ?? tlsFor(host)) : undefined;
    const options = host ? { ...OPTIONS, ...PINGS } : OPTIONS;
    this.#client = new grpc.Client(target, tls ?? grpc.credentials.createInsecure(), options);
    this.#caller = caller;
    this.#local = !host;
    this.#secure = Boolean(tls);
  }

  override close(): void {
    this.#client.close();
  }

  /** On the wire, a call of any kind is two streams. */
  async *exchange<O extends DescMessage>(
    method: DescMethod & { output: O },
    requests: Requests,
    signal: AbortSignal,
  ): AsyncGenerator<MessageShape<O>, void> {
    signal.throwIfAborted();
    const headers = new grpc.Metadata();
    for (const [name, value] of Object.entries(this.#caller.headers)) headers.set(name, value);
    const call = this.#client.makeBidiStreamRequest(
      `/${method.parent.typeName}/${method.name}`,
      unchanged,
      (bytes) => fromBinary<O>(method.output, bytes),
      headers,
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

  /** Limits the time to connect, or a dead host would leave no time to fail over. */
  #limitConnecting(cancel: (reason: unknown) => void): NodeJS.Timeout | undefined {
    const state = () => this.#client.getChannel().getConnectivityState(false);
    if (this.#local || state() === grpc.connectivityState.READY) return undefined;
    return setTimeout(() => {
      if (state() === grpc.connectivityState.CONNECTING) cancel(this.#unreachable("no answer"));
    }, CONNECT_MS);
  }

  #typed({ code, details, metadata }: grpc.ServiceError): ThreaddError {
    const refusal = this.refusal(details, detailsIn(metadata));
    if (refusal) return refusal;
    const name = grpc.status[code];
    if (name === "UNIMPLEMENTED") {
      if (!this.#local) return this.unimplemented();
      return this.unimplemented("upgrade threadd, run `threadd stop`, and start it again");
    }
    if (name === "RESOURCE_EXHAUSTED" && details.includes("larger than max")) {
      return this.tooLarge(details);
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
  call: grpc.ClientDuplexStream<Buffer, unknown>,
  requests: Requests,
): Promise<void> {
  for await (const { buffer, byteOffset, byteLength } of requests) {
    await new Promise((sent) => call.write(Buffer.from(buffer, byteOffset, byteLength), sent));
    if (call.destroyed) return;
  }
  call.end();
}

/** The details of the `google.rpc.Status` in a call's trailers. */
function* detailsIn(trailers: grpc.Metadata): Generator<Detail> {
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
      yield { type: typeUrl.replace(/^.*\//, ""), value };
    }
  }
}
