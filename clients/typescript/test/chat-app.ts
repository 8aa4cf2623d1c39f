// Serves the example app with a model that says as many words as standard input allows.

import { createInterface } from "node:readline";

import { standIn } from "../examples/chat/model.js";
import { listen } from "../examples/chat/server.js";

const lines = createInterface(process.stdin)[Symbol.asyncIterator]();
let allowed = 0;
let more: Promise<unknown> | undefined;

async function pause(): Promise<void> {
  while (!allowed) {
    await (more ??= lines.next().then(({ done, value }) => {
      if (done) process.exit();
      [allowed, more] = [Number(value), undefined];
    }));
  }
  allowed--;
}

await listen(0, standIn(pause));
