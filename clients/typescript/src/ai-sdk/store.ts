import { generateId, type UIMessage, type UIMessageChunk } from "ai";

import type { Client } from "../client.js";
import { failure, ignoring, invalid, Locked, NotFound } from "../errors.js";
import type * as v1 from "../generated/v1.js";
import type { Lease } from "../lease.js";
import type { Rest } from "../requests.js";
import type { Stream } from "../streams.js";
import type { Thread } from "../thread.js";
import { follow, replayIfMissed } from "./follow.js";
import { History, versionsOf } from "./history.js";
import { type Generate, Reply, takeOver } from "./reply.js";
import { type ChatRequest, checked, continuedBy, merged } from "./request.js";

export interface ChatStoreOptions {
  /** The signed-in user. New chats are theirs, and anyone else's chat is not found. */
  user?: string;
  /** As `user`, for the app. */
  app?: string;
  /** Makes the ids of replies. */
  generateId?: () => string;
  /** Hears of a reply that failed, and gives the text for the browser. By default it logs. */
  onError?: (error: unknown) => string;
  /** Keeps a serverless runtime alive until a reply is saved, even if its browser has gone. */
  waitUntil?: (work: Promise<void>) => void;
}

/**
 * Keeps the chats of the Vercel AI SDK's `useChat`: each is a thread, with a turn for each message.
 * It holds no state, so make one for each request.
 */
export class ChatStore<Message extends UIMessage = UIMessage> {
  readonly #db: Client;
  readonly #options: ChatStoreOptions;

  constructor(db: Client, options: ChatStoreOptions = {}) {
    // `user: session?.user` must not open every chat to a visitor who is signed out.
    if ("user" in options && !options.user)
      throw invalid("user is empty; name one, or leave it out");
    this.#db = db;
    this.#options = options;
  }

  /** The chat's thread, which is made if it is new. */
  async open(id: string): Promise<Thread> {
    if (await this.#find(id)) return this.#db.thread(id);
    const { user, app } = this.#options;
    const chat = await this.#db.create({ id, existOk: true, fields: { user, app } });
    // Someone else may have made it just now.
    if (!chat.created) await this.#find(id);
    return chat;
  }

  /** The user's chats, by default the last changed first, without their earlier versions. */
  list(request: Rest<typeof v1.ListRequestSchema, "filter"> = {}): Stream<v1.Thread> {
    const { user, app } = this.#options;
    return this.#db.list({ ...request, filter: { user, app, archived: false } });
  }

  /** A chat's messages, which are none if it is new, and the `head` to give to `resume`. */
  async load(id: string): Promise<{ messages: Message[]; head: string }> {
    if (!(await this.#find(id))) return { messages: [], head: "" };
    const { messages, head } = await History.read(this.#db.thread(id));
    return { messages: messages as Message[], head };
  }

  /**
   * Answers a request of `useChat`. It saves what is new in the request, stops any earlier reply,
   * and gives the stream for the response. The reply is made and saved even if no one reads that.
   */
  async reply(
    request: ChatRequest<Message>,
    generate: Generate<Message>,
  ): Promise<ReadableStream<UIMessageChunk>> {
    const { id } = await checked(request);
    const chat = await this.open(id);
    const lease = await this.#lock(chat);
    try {
      const history = await History.read(chat);
      const messages = merged(history, request) as Message[];
      await history.save(messages);
      const begun = continuedBy(request, messages) ?? {
        id: (this.#options.generateId ?? generateId)(),
        role: "assistant",
        parts: [],
      };
      const reply = new Reply(chat, lease, begun, this.#options.onError ?? log);
      const work = reply.make(messages, generate);
      this.#options.waitUntil?.(work);
      return reply.stream;
    } catch (error) {
      await lease.release().catch(() => {});
      throw error;
    }
  }

  /**
   * The reply that is being written, from its start, or null. With the `head` from `load`, it also
   * gives a reply that was finished since then.
   */
  async resume(
    id: string,
    { head }: { head?: string } = {},
  ): Promise<ReadableStream<UIMessageChunk> | null> {
    const thread = await this.#find(id);
    if (!thread) return null;
    const chat = this.#db.thread(id);
    if (thread.isRunning) return follow(chat, head ?? thread.head);
    return head === undefined || head === thread.head ? null : replayIfMissed(chat, head);
  }

  /** Ends the reply that is being written, on whichever server, and keeps what it has so far. */
  async stop(id: string): Promise<void> {
    if (!(await this.#find(id))?.isRunning) return;
    await (await takeOver(this.#db.thread(id))).release();
  }

  /**
   * Makes these the chat's messages, for a program that runs the model itself. Like `reply`, it
   * stops a reply that is being written, and keeps an earlier version of whatever it replaces.
   */
  async save(id: string, messages: Message[]): Promise<void> {
    await checked({ id, messages }, { mayBeEmpty: true });
    const chat = await this.open(id);
    const lease = await this.#lock(chat);
    try {
      await (await History.read(chat)).save(messages);
    } finally {
      await lease.release();
    }
  }

  /** The chat as it was before each edit or regeneration, oldest first. `load` takes their ids. */
  async versions(id: string): Promise<v1.Thread[]> {
    const thread = await this.#find(id);
    return thread ? versionsOf(this.#db, thread) : [];
  }

  /** Deletes the chat with its earlier versions, and says whether it existed. */
  async delete(id: string): Promise<boolean> {
    const thread = await this.#find(id);
    if (!thread) return false;
    // The lease keeps a reply from adding a version. The chat goes last, so a retry finds the rest.
    const chat = this.#db.thread(id);
    return chat.withLock({ preempt: true }, async () => {
      for (const version of await versionsOf(this.#db, thread)) {
        await this.#db.thread(version.id).delete({ force: true });
      }
      return chat.delete();
    });
  }

  async #find(id: string): Promise<v1.Thread | undefined> {
    const thread = await this.#db.thread(id).info().catch(ignoring(NotFound));
    // Get also finds a thread by its fingerprint, which is not this chat.
    if (thread?.id !== id) return undefined;
    const { user = thread.user, app = thread.app } = this.#options;
    if (user === thread.user && app === thread.app) return thread;
    throw failure(
      "THREAD_NOT_FOUND",
      `this user has no chat ${JSON.stringify(id)}; use another id`,
    );
  }

  async #lock(chat: Thread): Promise<Lease> {
    return (await chat.lock().catch(ignoring(Locked))) ?? takeOver(chat);
  }
}

/** An error's own text may hold secrets, so the browser gets the SDK's usual words. */
function log(error: unknown): string {
  console.error(error);
  return "An error occurred.";
}
