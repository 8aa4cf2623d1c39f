import { create, isMessage } from "@bufbuild/protobuf";

import {
  DraftEndedSchema,
  type Event,
  type WatchAllResponse,
  type WatchResponse,
  WatchResponseSchema,
} from "./generated/v1.js";

interface EventPages {
  readonly attempts: number;
  next(): Promise<WatchResponse | WatchAllResponse | undefined>;
  close(): void;
}

/**
 * Events in order, each once. It waits for a daemon that is down, and resumes. It ends when it or
 * its client is closed, a loop over it is left, or its thread is deleted.
 */
export class Watch implements AsyncIterableIterator<Event>, Disposable {
  readonly #pages: EventPages;
  readonly #clientClosed: AbortSignal;
  /** For each draft in progress, the event that ends it should the connection break. */
  readonly #drafts = new Map<string, Event>();
  #waiting: Event[] = [];
  #fetching?: Promise<boolean>;
  #attempts = 0;
  #latest = "";
  #delivered: string;

  private constructor(pages: EventPages, cursor: string, clientClosed: AbortSignal) {
    this.#pages = pages;
    this.#delivered = cursor;
    this.#clientClosed = clientClosed;
  }

  /** Fetches the first page now, to fix the starting point and report a bad request at once. */
  static async open(pages: EventPages, cursor: string, clientClosed: AbortSignal): Promise<Watch> {
    const watch = new Watch(pages, cursor, clientClosed);
    await watch.#fetch();
    return watch;
  }

  /** Watching from here gives what this watch has not yet yielded. */
  get cursor(): string {
    return this.#delivered;
  }

  async next(): Promise<IteratorResult<Event, undefined>> {
    try {
      while (!this.#waiting.length) {
        this.#fetching ??= this.#fetch().finally(() => (this.#fetching = undefined));
        if (!(await this.#fetching)) break;
      }
    } catch (error) {
      if (!this.#clientClosed.aborted) throw error;
    }
    const event = this.#waiting.shift();
    if (!event) return { done: true, value: undefined };
    this.#delivered = (this.#waiting.length ? event.cursor : this.#latest) || this.#delivered;
    return { done: false, value: event };
  }

  async return(): Promise<IteratorResult<Event, undefined>> {
    this.close();
    return { done: true, value: undefined };
  }

  close(): void {
    this.#waiting = [];
    this.#pages.close();
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  [Symbol.dispose](): void {
    this.close();
  }

  async #fetch(): Promise<boolean> {
    const page = await this.#pages.next();
    if (!page) return false;
    if (this.#attempts !== this.#pages.attempts) {
      // The watch reconnected and may have missed the end of a draft, so end them all. The daemon
      // resends any live draft from its start.
      this.#attempts = this.#pages.attempts;
      this.#waiting.push(...this.#drafts.values());
      this.#drafts.clear();
    }
    for (const event of page.events) {
      const { kind } = event;
      if (kind.case === "draftGrew") {
        const { draftId } = kind.value;
        const value = create(DraftEndedSchema, { draftId, cause: "interrupted" });
        this.#drafts.set(draftId, { ...event, kind: { case: "draftEnded", value } });
      } else if (kind.case === "draftEnded") {
        this.#drafts.delete(kind.value.draftId);
      } else if (kind.case === "deleted" && isMessage(page, WatchResponseSchema)) {
        this.#pages.close();
      }
      this.#waiting.push(event);
    }
    this.#latest = page.cursor;
    if (!this.#waiting.length) this.#delivered = page.cursor;
    return true;
  }
}
