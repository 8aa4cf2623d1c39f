import type { UIMessage } from "ai";

import type { Client } from "../client.js";
import * as v1 from "../generated/v1.js";
import type { Rest } from "../requests.js";
import type { Thread } from "../thread.js";
import { native } from "../turns.js";
import { alike, asJson, continues, FORMAT, isEmpty, messageIn } from "./messages.js";

/** The metadata key under which an earlier version has the uid of its chat. */
const VERSION_OF = "ai-sdk.version_of";

type NewTurn = Rest<typeof v1.TurnSchema>;

/** Which model wrote a reply, and what that cost. */
export type Spending = Pick<NewTurn, "model" | "provider" | "usage">;

interface Entry {
  turn: v1.Turn;
  message: UIMessage;
}

/** A chat's messages at one moment. */
export class History {
  readonly messages: UIMessage[];
  readonly head: string;
  readonly #chat: Thread;
  readonly #turns: v1.Turn[];
  /** The turns that are messages. Others, such as events, may lie between them. */
  readonly #entries: Entry[];
  readonly #byId: Map<string, Entry>;

  private constructor(chat: Thread, { turns, head }: v1.ReadResponse) {
    this.#chat = chat;
    this.#turns = turns;
    this.#entries = turns.flatMap((turn) => {
      const message = messageIn(turn);
      return message ? [{ turn, message }] : [];
    });
    this.#byId = new Map(this.#entries.map((entry) => [entry.message.id, entry]));
    this.messages = this.#entries.map(({ message }) => message);
    this.head = head;
  }

  static async read(chat: Thread): Promise<History> {
    return new History(chat, await chat.read());
  }

  isRedacted(id: string): boolean {
    return this.#byId.get(id)?.turn.redacted ?? false;
  }

  /** Rewrites the thread from the first message that differs. If that drops any, it forks first. */
  async save(messages: UIMessage[], spending?: Record<string, Spending>): Promise<void> {
    let same = this.#entries.findIndex(
      ({ message }, index) => !messages[index] || !alike(message, messages[index]),
    );
    if (same < 0) same = this.#entries.length;
    const [replaced, wanted] = [this.#entries.slice(same), messages.slice(same)];
    if (!replaced.length && !wanted.length) return;
    const keep = replaced[0] ? Number(replaced[0].turn.seq) - 1 : this.#turns.length;
    const turns = wanted.map((message) => ({
      ...this.#turnFor(message),
      ...spending?.[message.id],
    }));
    if (replaced.every((entry, index) => survives(entry, wanted[index]))) {
      // The other turns stay in their places between the messages.
      const messageTurns = new Set(replaced.map(({ turn }) => turn));
      this.#turns.slice(keep).forEach((turn, index) => {
        if (!messageTurns.has(turn)) turns.splice(index, 0, again(turn));
      });
    } else {
      await this.#keepVersion();
    }
    const request = { keep: BigInt(keep), expectedHead: this.head };
    await (turns.length ? this.#chat.append(turns, request) : this.#chat.truncate(request));
  }

  #turnFor(message: UIMessage): NewTurn {
    const earlier = this.#byId.get(message.id);
    if (!earlier) return turnOf(message);
    if (alike(earlier.message, message)) return again(earlier.turn);
    if (!continues(earlier.message, message)) return turnOf(message);
    return { ...again(earlier.turn), parts: [], ...turnOf(message) };
  }

  async #keepVersion(): Promise<void> {
    const { uid } = await this.#chat.info();
    await this.#chat.fork({ fields: { archived: true, metadata: { [VERSION_OF]: uid } } });
  }
}

/** Saves a reply at the end or, if it continues `begun`, in the place of that. */
export async function saveReply(
  chat: Thread,
  begun: UIMessage,
  reply: UIMessage,
  spending: Spending = {},
): Promise<void> {
  if (isEmpty(reply)) return;
  if (isEmpty(begun)) {
    await chat.append({ ...turnOf(reply), ...spending });
    return;
  }
  const history = await History.read(chat);
  const messages = history.messages.map((each) => (each.id === reply.id ? reply : each));
  await history.save(messages, { [reply.id]: spending });
}

export function versionsOf(db: Client, { uid }: v1.Thread): Promise<v1.Thread[]> {
  const filter = { metadata: { [VERSION_OF]: uid } };
  return db.list({ filter, sort: v1.Sort.CREATED, ascending: true }).all();
}

function turnOf(message: UIMessage): NewTurn {
  return { id: message.id, role: message.role, native: native(FORMAT, asJson(message)).native };
}

/** A stored turn, to be appended again. Its usage and its changes to state have had their effect. */
function again({ seq, usage, stateDelta, $typeName, ...turn }: v1.Turn): NewTurn {
  return turn;
}

/** Whether putting the message in the place of the entry loses nothing. */
function survives(entry: Entry, message: UIMessage | undefined): boolean {
  if (!message) return false;
  if (alike(entry.message, message)) return true;
  return entry.turn.native?.format === FORMAT && continues(entry.message, message);
}
