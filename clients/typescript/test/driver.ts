// Does what tests/languages asks, one JSON object a line each way.

import { once } from "node:events";
import { createReadStream, createWriteStream } from "node:fs";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";

import {
  createRegistry,
  type DescMessage,
  type DescService,
  fromJson,
  type JsonObject,
  type Message,
  toJson,
} from "@bufbuild/protobuf";
import * as threadd from "threadd";
import { v1 } from "threadd";

interface Order {
  verb: string;
  env: Record<string, string>;
  method: string;
  thread: string;
  request?: JsonObject;
  key: string;
  text: string;
  path: string;
  seq: number;
  failed?: boolean;
  timeout_ms?: number;
  retry_ms?: number;
  ttl_ms?: number;
  wait_ms?: number;
  cancel_ms?: number;
}

const descriptors = Object.values(v1).filter((each) => "kind" in each);
const services: DescService[] = descriptors.filter((each) => each.kind === "service");
const registry = createRegistry(...descriptors.filter((each) => each.kind === "file"));

let db: threadd.Client;
let lease: threadd.Lease;
let watch: threadd.Watch;
let draft: threadd.Draft | undefined;
const threads = new Map<string, threadd.Thread>();
const warnings: string[] = [];
process.on("warning", ({ name, message }) => name === "ThreaddWarning" && warnings.push(message));

async function obey(order: Order): Promise<unknown> {
  const options = { signal: order.cancel_ms ? AbortSignal.timeout(order.cancel_ms) : undefined };
  const request = <Schema extends DescMessage>(schema: Schema) =>
    fromJson(schema, order.request ?? {});
  if (order.verb === "connect") {
    await db?.close();
    threads.clear();
    draft = undefined;
    for (const name in process.env) if (name.startsWith("THREADD_")) delete process.env[name];
    Object.assign(process.env, order.env);
    db = await threadd.connect({ timeoutMs: order.timeout_ms, retryForMs: order.retry_ms });
    return null;
  }
  const chat = threads.get(order.thread) ?? db.thread(order.thread);
  threads.set(order.thread, chat);

  const annotation = async () =>
    threadd.annotationsOf((await chat.read()).turns[order.seq - 1]!)[order.key];

  switch (order.verb) {
    case "close":
      return db.close();
    case "call": {
      const method = services
        .flatMap((each) => each.methods)
        .find(({ name }) => name === order.method)!;
      if (method.methodKind !== "server_streaming") {
        return [await db.call({ ...method, methodKind: "unary" }, request(method.input), options)];
      }
      return db
        .stream({ ...method, methodKind: method.methodKind }, request(method.input), options)
        .all();
    }
    case "failures": {
      const batch = await db.call(v1.StoreService.method.batch, request(v1.BatchRequestSchema));
      return batch.results.map((result) => threadd.failureOf(result)?.reason ?? "");
    }
    case "create":
      return (await db.create(request(v1.CreateRequestSchema))).id;
    case "get":
      return (await db.get(order.key)).id;
    case "get_by":
      return (await db.getBy(request(v1.GetByRequestSchema))).id;
    case "list":
      return db.list(request(v1.ListRequestSchema)).all();
    case "search":
      return db.search(request(v1.SearchRequestSchema)).all();
    case "recall":
      return db.recall(request(v1.RecallRequestSchema));
    case "warnings":
      return warnings.splice(0);
    case "erase":
      return db.erase(request(v1.EraseRequestSchema));
    case "redact":
      return (order.thread ? chat : db).redact(request(v1.RedactRequestSchema));
    case "info":
      return chat.info();
    case "update":
      return chat.update(request(v1.UpdateRequestSchema));
    case "delete":
      return chat.delete(request(v1.DeleteRequestSchema));
    case "say":
      return chat.append(threadd.text("user", order.text), {}, options);
    case "append_unchecked":
      return chat.append(order.request as object);
    case "append": {
      const { turns, ...rest } = request(v1.AppendRequestSchema);
      return chat.append(turns, rest);
    }
    case "enqueue": {
      const { turns, ...rest } = request(v1.EnqueueRequestSchema);
      return chat.enqueue(turns, rest);
    }
    case "enqueue_text":
      return chat.enqueue(threadd.text("user", order.text));
    case "inbox":
      return chat.inbox().all();
    case "accept": {
      const accepted = await chat.accept(request(v1.AcceptRequestSchema));
      return { ...accepted, turns: plain(accepted.turns) };
    }
    case "annotate": {
      const { turn, turnId, values, deleteNames } = request(v1.AnnotateRequestSchema);
      const [name, value] = Object.entries(threadd.parseValues(values))[0] ?? [deleteNames[0]!];
      return chat.annotate(turnId || turn, name, value);
    }
    case "copy_annotation":
      return chat.annotate(order.seq, order.text, await annotation());
    case "list_alike": {
      const annotations = threadd.jsonValues({ [order.key]: await annotation() });
      return (await db.list({ filter: { annotations } }).all()).map(({ id }) => id);
    }
    case "truncate":
      return chat.truncate(request(v1.TruncateRequestSchema));
    case "texts":
      return (await chat.turns().all()).map(threadd.textOf);
    case "read":
      return chat.read();
    case "context":
      return chat.context(request(v1.ContextRequestSchema));
    case "fork":
      return (await chat.fork(request(v1.CreateForkRequestSchema))).id;
    case "move_state":
      await chat.state.set(order.text, await chat.state.get(order.key));
      return chat.state.set(order.key, undefined);
    case "scopes":
      await db.user("mia", "shop").state.set(order.key, "user");
      await db.app("shop").state.set(order.key, "app");
      return db.state.set(order.key, "namespace");
    case "write_records": {
      const { changes, expected } = request(v1.WriteRecordsRequestSchema);
      return chat.records.write(changes, { expected });
    }
    case "get_records":
      return (await chat.records.getMany(request(v1.GetRecordsRequestSchema).keys)).filter(Boolean);
    case "scan_records": {
      const { range, descending, limit, keysOnly } = request(v1.ScanRecordsRequestSchema);
      const keys = {
        prefix: range?.prefix,
        start: range?.start,
        end: range?.end.length ? range.end : undefined,
      };
      return chat.records.scan({ ...keys, descending, limit, keysOnly }).all();
    }
    case "records": {
      const method = Reflect.get(chat.records, order.method);
      const result = await method.apply(chat.records, revived(order.text));
      return typeof result === "bigint" ? String(result) : result;
    }
    case "put":
      return (await chat.putArtifact(createReadStream(order.path), { name: order.key }, options))
        .id;
    case "fetch":
      return pipeline(chat.streamArtifact({ name: order.key }), createWriteStream(order.path));
    case "artifacts":
      return (await chat.artifacts().all()).map(({ name }) => name);
    case "lock":
      lease = await chat.lock({
        ...options,
        holder: order.text,
        ttlMs: order.ttl_ms,
        waitMs: order.wait_ms,
      });
      return null;
    case "queue":
      db.thread(order.thread)
        .lock({ holder: order.text, waitMs: Infinity })
        .catch(() => {});
      return null;
    case "work":
      return chat.withLock({ ttlMs: order.ttl_ms }, async ({ signal }) => {
        await chat.accept();
        if (order.key === "hang") await loss(signal);
        if (order.key) throw new Error("the model is down");
      });
    case "await_loss":
      return loss(lease.signal);
    case "release":
      return lease.release({ failed: order.failed });
    case "draft":
      return (draft ??= chat.draft("bot")).text(order.text);
    case "abandon":
      return draft?.close();
    case "watch":
      watch = await (order.thread ? chat : db).watch({ cursor: order.key }, options);
      return null;
    case "next":
      return (await watch.next()).value;
    case "cursor":
      return watch.cursor;
  }
  throw new Error(`no such verb: ${order.verb}`);
}

async function loss(signal: AbortSignal): Promise<never> {
  if (!signal.aborted) await once(signal, "abort");
  throw signal.reason;
}

/** JSON in which `{"bytes": TEXT}` stands for bytes. */
function revived(text: string): unknown {
  return JSON.parse(text, (_, item) =>
    item?.bytes === undefined ? item : Buffer.from(item.bytes),
  );
}

function plain(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(plain);
  const schema = registry.getMessage((value as Message | undefined)?.$typeName ?? "");
  return schema ? toJson(schema, value as Message, { useProtoFieldName: true }) : (value ?? null);
}

function described(error: unknown): unknown {
  if (error instanceof DOMException) return { kinds: ["Cancelled"] };
  if (!(error instanceof threadd.ThreaddError)) return { kinds: [], message: String(error) };
  const kinds = Object.entries(threadd)
    .filter(([, kind]) => threadd.ThreaddError.isPrototypeOf(kind))
    .filter(([, kind]) => error instanceof (kind as typeof threadd.ThreaddError))
    .map(([name]) => name);
  return { kinds, reason: error.reason, message: error.message, metadata: error.metadata };
}

for await (const line of createInterface(process.stdin)) {
  const outcome = await obey(JSON.parse(line)).then(
    (result) => ({ result: plain(result) }),
    (error) => ({ error: described(error) }),
  );
  console.log(JSON.stringify(outcome));
}
