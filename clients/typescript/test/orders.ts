// Does what tests/languages asks, in any runtime.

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

/** What the orders need of the runtime. */
export interface Host {
  /** The options with which `connect` goes where these variables say. */
  settings(env: Record<string, string>): threadd.ConnectOptions;
  read(path: string): AsyncIterable<Uint8Array>;
  write(path: string, content: AsyncIterable<Uint8Array>): Promise<void>;
  /** The client's warnings so far. */
  warnings: string[];
}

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
  /** Where to fetch a token, whenever the client wants one. */
  token_url?: string;
}

const descriptors = Object.values(v1).filter((each) => "kind" in each);
const services: DescService[] = descriptors.filter((each) => each.kind === "service");
const registry = createRegistry(...descriptors.filter((each) => each.kind === "file"));

let db: threadd.Client;
let lease: threadd.Lease;
let watch: threadd.Watch;
let draft: threadd.Draft | undefined;
const threads = new Map<string, threadd.Thread>();

async function obey(host: Host, order: Order): Promise<unknown> {
  const options = { signal: order.cancel_ms ? AbortSignal.timeout(order.cancel_ms) : undefined };
  const request = <Schema extends DescMessage>(schema: Schema) =>
    fromJson(schema, order.request ?? {});
  if (order.verb === "connect") {
    await db?.close();
    threads.clear();
    draft = undefined;
    const { token_url, timeout_ms: timeoutMs, retry_ms: retryForMs } = order;
    const renewing = token_url && { token: () => textAt(token_url) };
    db = await threadd.connect({ ...host.settings(order.env), ...renewing, timeoutMs, retryForMs });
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
        const methodKind = method.methodKind as "unary" | "client_streaming";
        return [await db.call({ ...method, methodKind }, request(method.input), options)];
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
    case "mint":
      return db.mintToken(order.request!);
    case "revoke":
      return db.revokeToken({ user: order.key });
    case "warnings":
      return host.warnings.splice(0);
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
      return (await chat.putArtifact(host.read(order.path), { name: order.key }, options)).id;
    case "fetch":
      return host.write(order.path, chat.streamArtifact({ name: order.key }));
    case "put_blob": {
      const { scope, name, mediaType, opaque } = request(v1.PutArtifactRequestSchema);
      const { owner } = scope!;
      const target = owner.case === "user" ? db.user(owner.value.user, owner.value.app) : db;
      const artifact = await target.putArtifact(new Blob([order.text]), {
        name,
        mediaType,
        opaque,
      });
      return [artifact, new TextDecoder().decode(await target.getArtifact(artifact.id))];
    }
    case "stringify": {
      const appended = await chat.append(threadd.native("openai-chat", order.request!));
      const read = await chat.read();
      await chat.state.set("usage", read.turns[0]!.usage);
      const event = (await watch.next()).value;
      return JSON.stringify([threadd.text("user", "Hi"), appended, read, event, await chat.info()]);
    }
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
  if (!signal.aborted) await new Promise((resolve) => signal.addEventListener("abort", resolve));
  throw signal.reason;
}

async function textAt(url: string): Promise<string> {
  const response = await fetch(url);
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

/** JSON in which `{"bytes": TEXT}` stands for bytes. */
function revived(text: string): unknown {
  return JSON.parse(text, (_, item) =>
    item?.bytes === undefined ? item : new TextEncoder().encode(item.bytes),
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
  const retry = error instanceof threadd.RateLimited && { retryAfterMs: error.retryAfterMs };
  const metadata = { ...error.metadata, ...retry };
  return { kinds, reason: error.reason, message: error.message, metadata };
}

/** Obeys an order, and gives its outcome. Both are JSON. */
export async function answer(host: Host, order: string): Promise<string> {
  const outcome = await obey(host, JSON.parse(order)).then(
    (result) => ({ result: plain(result) }),
    (error) => ({ error: described(error) }),
  );
  return JSON.stringify(outcome);
}
