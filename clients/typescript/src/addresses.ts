import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { unescape } from "node:querystring";

import { invalid } from "./errors.js";
import { absolute, homeSocket, reachable } from "./home.js";

// A comma parts addresses only where another follows, since a socket's path may hold one.
const BETWEEN_ADDRESSES = /\s*,\s*(?=unix:|[^,/]*:\d+\s*(?:,|$)|$)/;
const HOST_AND_PORT = /^(\[[\da-f:.]+(?:%\w+)?\]|[\w.-]+):(\d+)$/i;

/** Those given, those in THREADD_ADDR, or that of the local daemon. */
export function addresses(given: string | undefined): string[] {
  const list = given || process.env.THREADD_ADDR;
  if (!list) return [`unix:${homeSocket()}`];
  const found = list.trim().split(BETWEEN_ADDRESSES).filter(Boolean);
  return found.length ? found : [list];
}

/** An address as gRPC takes it, and its host unless it is a socket. */
export function parse(address: string): { target: string; host?: string } {
  if (address.startsWith("unix:")) {
    // A path is taken as it is or, where that leads nowhere, as the URL that gRPC would see.
    const written = address.replace(/^unix:(\/\/)?/, "");
    const path = [written, unescape(written)].find((each) => existsSync(dirname(each))) ?? written;
    return { target: `unix:${reachable(absolute(path))}` };
  }
  const [, host, port] = HOST_AND_PORT.exec(address) ?? [];
  if (!host || Number(port) > 0xffff) {
    throw invalid(`the address ${JSON.stringify(address)} is neither unix:PATH nor HOST:PORT`);
  }
  return { target: `dns:${address}`, host };
}
