// Takes the orders of tests/languages in Node, one JSON object a line each way.

import { createReadStream, createWriteStream } from "node:fs";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";

import { answer, type Host } from "./orders.js";

const host: Host = {
  settings(env) {
    for (const name in process.env) if (name.startsWith("THREADD_")) delete process.env[name];
    Object.assign(process.env, env);
    return {};
  },
  read: (path) => createReadStream(path),
  write: (path, content) => pipeline(content, createWriteStream(path)),
  warnings: [],
};
process.on("warning", ({ name, message }) => {
  if (name === "ThreaddWarning") host.warnings.push(message);
});

for await (const line of createInterface(process.stdin)) console.log(await answer(host, line));
