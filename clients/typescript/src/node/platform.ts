import { setMaxListeners } from "node:events";
import { hostname } from "node:os";

import { HttpEndpoint, isUrl } from "../http.js";
import type { Bytes, Platform } from "../platform.js";
import { addresses } from "./addresses.js";
import { GrpcEndpoint } from "./grpc.js";

export const platform: Platform = {
  variable: (name) => process.env[name],

  *endpoints(options, caller) {
    for (const address of addresses(options.address)) {
      yield isUrl(address)
        ? new HttpEndpoint(address, caller, options.fetch)
        : new GrpcEndpoint(address, caller, options.credentials);
    }
  },

  holder: () => `pid ${process.pid} on ${hostname()}`,
  warn: (message) => process.emitWarning(message, "ThreaddWarning"),
  bytes: ({ buffer, byteOffset, length }) => Buffer.from(buffer, byteOffset, length) as Bytes,
  share: (signal) => setMaxListeners(0, signal),
};
