// Takes the orders of tests/languages in a browser or in workerd. It fetches them, and the files
// that they name, from the test's own server.

import { answer, type Host } from "./orders.js";

export async function serve(server: string): Promise<never> {
  const file = (path: string) => `${server}/file?${new URLSearchParams({ path })}`;
  const host: Host = {
    settings: (env) => ({
      address: env.THREADD_ADDR,
      namespace: env.THREADD_NAMESPACE,
      token: env.THREADD_TOKEN,
    }),
    async *read(path) {
      const response = await fetch(file(path));
      if (!response.ok) throw new Error(await response.text());
      yield* response.body!;
    },
    async write(path, content) {
      const pieces = [];
      for await (const piece of content) pieces.push(piece.slice());
      await fetch(file(path), { method: "PUT", body: new Blob(pieces) });
    },
    warnings: [],
  };
  console.warn = (message) => host.warnings.push(message);
  for (let outcome = ""; ;) {
    const order = await fetch(`${server}/order`, { method: "POST", body: outcome });
    outcome = await answer(host, await order.text());
  }
}

// `workerd test` runs this as one long request, so a client can outlive an order.
export default { test: (_: unknown, env: { SERVER: string }) => serve(env.SERVER) };
