import { create } from "@bufbuild/protobuf";

import { concat } from "./bytes.js";
import type { CallOptions, Connection } from "./connection.js";
import { invalid, transient } from "./errors.js";
import * as v1 from "./generated/v1.js";
import type { Bytes } from "./platform.js";
import { Records } from "./records.js";
import type { Init, Rest } from "./requests.js";
import { State } from "./state.js";
import { Stream } from "./streams.js";

const CHUNK_BYTES = 1 << 20;
const { putArtifact, getArtifact, listArtifacts } = v1.ArtifactService.method;

/** An artifact's id, the name of its newest reference, or its short code. */
export type ArtifactKey = string | { name: string } | { shortCode: string };

type Content = Uint8Array | Blob | AsyncIterable<Uint8Array>;

/** An owner of state, records and artifacts: a thread, a user, an app or the namespace. */
export class Scope {
  /** Names the owner in a request. */
  readonly scope: v1.Scope;
  readonly state: State;
  readonly records: Records;
  readonly #connection: Connection;

  constructor(connection: Connection, scope: Init<typeof v1.ScopeSchema>) {
    this.#connection = connection;
    this.scope = create(v1.ScopeSchema, scope);
    this.state = new State(connection, this.scope);
    this.records = new Records(connection, this.scope);
  }

  /**
   * Sends a file to the daemon, and refers to it. What was read stays in memory until the call
   * ends, so that it can be retried.
   */
  async putArtifact(
    content: Content,
    request: Rest<
      typeof v1.PutArtifactRequestSchema,
      "scope" | "data" | "size" | "sizeFollows"
    > = {},
    options?: CallOptions,
  ): Promise<v1.Artifact> {
    const header = { ...request, scope: this.scope, sizeFollows: true };
    const chunks = chunked(content);
    try {
      return (await this.#connection.call(putArtifact, header, options, chunks)).artifact!;
    } finally {
      // Closes a source that a failure left half read.
      chunks.return().catch(() => {});
    }
  }

  async getArtifact(key: ArtifactKey, options?: CallOptions): Promise<Bytes> {
    return concat(await this.streamArtifact(key, options).all());
  }

  /** A file's bytes, a piece at a time. */
  streamArtifact(key: ArtifactKey, options?: CallOptions): Stream<Uint8Array> {
    return new Stream(() => this.#download(key, options));
  }

  /** The owner's references, oldest first. */
  artifacts(options?: CallOptions): Stream<v1.Artifact> {
    const pages = Stream.of(this.#connection, listArtifacts, { scope: this.scope }, options);
    return pages.flatMap((page) => page.artifacts);
  }

  /** A download cannot resume, so a broken one restarts for as long as it gets further. */
  async *#download(key: ArtifactKey, options?: CallOptions): AsyncGenerator<Uint8Array, void> {
    for (let given = 0; ;) {
      const before = given;
      let received = 0;
      try {
        for await (const page of Stream.of(
          this.#connection,
          getArtifact,
          this.#request(key),
          options,
        )) {
          // Pin the id, since the name may later mean another file.
          if (page.artifact && typeof key === "object" && "name" in key) key = page.artifact.id;
          received += page.data.length;
          if (received > given) yield page.data.subarray(given - received);
          given = Math.max(given, received);
        }
        return;
      } catch (error) {
        if (!transient(error) || given === before) throw error;
      }
    }
  }

  #request(key: ArtifactKey): Init<typeof v1.GetArtifactRequestSchema> {
    if (typeof key === "string") return { scope: this.scope, artifact: { case: "id", value: key } };
    if ("name" in key) return { scope: this.scope, artifact: { case: "name", value: key.name } };
    return { artifact: { case: "shortCode", value: key.shortCode } };
  }
}

async function* chunked(content: Content) {
  if (content instanceof Blob) content = new Uint8Array(await content.arrayBuffer());
  let size = 0n;
  for await (const piece of content instanceof Uint8Array ? [content] : content) {
    if (!(piece instanceof Uint8Array))
      throw invalid(`an artifact cannot be a ${typeof piece}: give bytes`);
    for (let start = 0; start < piece.length; start += CHUNK_BYTES) {
      yield { data: piece.subarray(start, start + CHUNK_BYTES) };
    }
    size += BigInt(piece.length);
  }
  // Node ends a cancelled stream like a complete one, so a final size marks a complete upload.
  yield { size };
}
