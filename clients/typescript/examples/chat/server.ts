// Serves the routes and the page from Node.

import { fileURLToPath } from "node:url";

import { serve } from "@hono/node-server";
import type { LanguageModel } from "ai";
import { build } from "esbuild";
import { connect, v1 } from "threadd";

import { routes } from "./app.js";

const PAGE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Tides</title>
<link rel="icon" href="data:,">
<style>
  body { font: 1rem/1.5 system-ui; max-width: 40rem; margin: 2rem auto; padding: 0 1rem }
  article { margin: 1rem 0; padding: 0.5rem 1rem; border-radius: 0.5rem; background: #8882 }
  article.user { margin-left: 20%; background: #48f3 }
  article p { margin: 0.25rem 0; white-space: pre-wrap }
  small { display: block; opacity: 0.7 }
  form { display: flex; gap: 0.5rem }
  input { flex: 1 }
</style>
<main></main>
<script type="module" src="/page.js"></script>`;

export async function listen(port: number, model: LanguageModel): Promise<void> {
  const db = await connect();
  const { http } = await db.call(v1.StoreService.method.stats, {});
  if (!http) throw new Error("start the daemon with --http and --cors-origin");
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL("page.js", import.meta.url))],
    bundle: true,
    format: "esm",
    minify: true,
    write: false,
  });

  const app = routes(db, http, model);
  app.get("/", (c) => c.redirect(`/chat/${crypto.randomUUID()}`));
  app.get("/chat/:id", (c) => c.html(PAGE));
  app.get("/page.js", (c) =>
    c.body(outputFiles[0]!.text, 200, { "content-type": "text/javascript" }),
  );
  serve({ fetch: app.fetch, hostname: "127.0.0.1", port }, (bound) =>
    console.log(`http://127.0.0.1:${bound.port}`),
  );
}
