import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { unescape } from "node:querystring";

import { invalid } from "../errors.js";
import { absolute, homeSocket, reachable } from "./home.js";

// A socket's path may hold a comma, so split only at commas that another address follows.
const BETWEEN_ADDRESSES = /\s*,\s*(?=unix:|https?:\/\/|[^,/]*:\d+\s*(?:,|$)|$)/;
const HOST_AND_PORT = /^(\[[\da-f:.]+(?:%\w+)?\]|[\w.-]+):(\d+)$/i;

/** The given addresses, or those in THREADD_ADDR, or the local daemon's. */
export function addresses(given: string | undefined): string[] {
  const list = given || process.env.THREADD_ADDR;
  if (!list) return [`unix:${homeSocket()}`];
  const found = list.trim().split(BETWEEN_ADDRESSES).filter(Boolean);
  return found.length ? found : [list];
}

/** An address as gRPC takes it, and its host unless it is a socket. */
export function parse(address: string): { target: string; host?: string } {
  if (address.startsWith("unix:")) {
    // Use the path as written or, if its directory is missing, percent-decoded as gRPC would.
    const written = address.replace(/^unix:(\/\/)?/, "");
    const path = [written, unescape(written)].find((each) => existsSync(dirname(each))) ?? written;
    return { target: `unix:${reachable(absolute(path))}` };
  }
  const [, host, port] = HOST_AND_PORT.exec(address) ?? [];
  if (!host || Number(port) > 0xffff) {
    throw invalid(`the address ${JSON.stringify(address)} is not unix:PATH, HOST:PORT or a URL`);
  }
  return { target: `dns:${address}`, host };
}
