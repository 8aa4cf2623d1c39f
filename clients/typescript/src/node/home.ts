import { createHash } from "node:crypto";
import { lstatSync, mkdirSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute } from "node:path";

import { failure, messageOf } from "../errors.js";

// The longest socket path on macOS. Linux allows 107 bytes.
const SOCKET_PATH_BYTES = 103;

/** The socket in THREADD_HOME, or in the platform's data directory. */
export function homeSocket(): string {
  const { THREADD_HOME, XDG_DATA_HOME = "" } = process.env;
  const usual = process.platform === "darwin" ? "~/Library/Application Support" : "~/.local/share";
  const home = THREADD_HOME || `${isAbsolute(XDG_DATA_HOME) ? XDG_DATA_HOME : usual}/threadd`;
  return absolute(`${expanded(home).replace(/\/+$/, "")}/threadd.sock`);
}

/** Expands a leading `~`, since a value from a settings file passes no shell. */
export function expanded(path: string): string {
  return path.replace(/^~(?=\/|$)/, homedir);
}

/** Keeps `..`, which `path.resolve` would resolve without regard to symbolic links. */
export function absolute(path: string): string {
  return isAbsolute(path) ? path : `${process.cwd()}/${path}`;
}

/** A path to the socket that gRPC can use: short enough, and on one line. */
export function reachable(socket: string): string {
  if (Buffer.byteLength(socket) <= SOCKET_PATH_BYTES && /^(?!\/\/).*$/.test(socket)) return socket;
  const directory = dirname(socket);
  // Avoid TMPDIR, which may itself be too long for a socket's path.
  const links = `/tmp/threadd-${process.getuid?.()}`;
  const link = `${links}/${createHash("sha256").update(directory).digest("hex").slice(0, 32)}`;
  try {
    unlessPresent(() => mkdirSync(links, 0o700));
    const found = lstatSync(links);
    if (!found.isDirectory() || found.uid !== process.getuid?.() || found.mode & 0o077) {
      throw new Error("it is not private to you; remove it, or use a shorter path");
    }
    unlessPresent(() => symlinkSync(directory, link));
  } catch (error) {
    const problem = `${directory} is too long a path for a socket, and ${links}, for short links to it,`;
    throw failure("UNAVAILABLE", `${problem} cannot be used: ${messageOf(error)}`);
  }
  return `${link}/${basename(socket)}`;
}

function unlessPresent(make: () => void): void {
  try {
    make();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
}
