import { hex, utf8 } from "./bytes.js";
import type { CallOptions, Connection } from "./connection.js";
import { invalid } from "./errors.js";
import * as v1 from "./generated/v1.js";
import type { Init } from "./requests.js";
import { Stream } from "./streams.js";
import { durationOf } from "./timing.js";

const { getRecords, scanRecords, writeRecords } = v1.StoreService.method;

/** A string is encoded as UTF-8. */
export type Key = Uint8Array | string;

/** The keys that have `prefix`, from `start` on and below `end`. By default all. */
export interface KeyRange {
  prefix?: Key;
  start?: Key;
  end?: Key;
}

interface ScanRequest extends KeyRange {
  descending?: boolean;
  limit?: bigint;
  keysOnly?: boolean;
}

interface PutOptions {
  /** Delete the record after this long. */
  ttlMs?: number;
  /** Leave a record that exists as it is. */
  ifAbsent?: boolean;
}

type WriteOptions = CallOptions & { requestId?: string };
type RecordChange = Init<typeof v1.RecordChangeSchema>;

/** Makes the changes that `records.write` takes. */
export const Change = {
  put(key: Key, value: Uint8Array, { ttlMs, ifAbsent }: PutOptions = {}): RecordChange {
    if (!(value instanceof Uint8Array)) {
      throw invalid(`a record's value cannot be of type ${typeof value}: give bytes`);
    }
    return {
      kind: { case: "put", value: { key: keyBytes(key), value, ttl: durationOf(ttlMs), ifAbsent } },
    };
  },

  delete(key: Key): RecordChange {
    return { kind: { case: "delete", value: keyBytes(key) } };
  },

  /** Deletes what `records.scan` would yield. */
  deleteRange(range: KeyRange): RecordChange {
    return { kind: { case: "deleteRange", value: keyRange(range) } };
  },

  /** Starts a record's ttl again. */
  refresh(key: Key): RecordChange {
    return { kind: { case: "refresh", value: keyBytes(key) } };
  },
};

/** Opaque values under keys, which sort bytewise and come back as bytes. */
export class Records {
  readonly #connection: Connection;
  readonly #scope: v1.Scope;

  constructor(connection: Connection, scope: v1.Scope) {
    this.#connection = connection;
    this.#scope = scope;
  }

  async get(key: Key, options?: CallOptions): Promise<v1.Record | undefined> {
    return (await this.getMany([key], options))[0];
  }

  /** For each key, its record or `undefined`. */
  async getMany(keys: Key[], options?: CallOptions): Promise<(v1.Record | undefined)[]> {
    const request = { scope: this.#scope, keys: keys.map(keyBytes) };
    const found = new Map<string, v1.Record>();
    const records = paged((resumeToken) =>
      this.#connection.call(getRecords, { ...request, resumeToken }, options),
    );
    for await (const record of records) found.set(hex(record.key), record);
    return request.keys.map((key) => found.get(hex(key)));
  }

  /** The records in a range of keys, in the order of their keys. */
  scan(request: ScanRequest = {}, options?: CallOptions): Stream<v1.Record> {
    const { descending, limit, keysOnly, ...range } = fieldsOf(request);
    const scan = { scope: this.#scope, range: keyRange(range), descending, limit, keysOnly };
    return paged((resumeToken) =>
      this.#connection.call(scanRecords, { ...scan, resumeToken }, options),
    );
  }

  /**
   * Sets a record, and returns its version, or `undefined` if `ifAbsent` found one. Throws
   * `Conflict` unless the record is at `expectedVersion`; 0 expects no record.
   */
  async put(
    key: Key,
    value: Uint8Array,
    options: PutOptions & WriteOptions & { expectedVersion?: bigint } = {},
  ): Promise<bigint | undefined> {
    const version = options.expectedVersion;
    const expected = version === undefined ? [] : [{ key, version }];
    const written = await this.write([Change.put(key, value, options)], { ...options, expected });
    return written.counts[0] ? written.version : undefined;
  }

  /** Deletes the records, and returns how many there were. */
  async delete(keys: Key | Key[], options?: WriteOptions): Promise<bigint> {
    const { counts } = await this.write([keys].flat().map(Change.delete), options);
    return counts.reduce((sum, count) => sum + count, 0n);
  }

  /** Deletes what `scan` would yield, and returns how many there were. */
  async deleteRange(range: KeyRange, options?: WriteOptions): Promise<bigint> {
    return (await this.write([Change.deleteRange(range)], options)).counts[0]!;
  }

  /** Makes the changes in order, all or none, if each key in `expected` is at its version. */
  async write(
    changes: RecordChange[],
    options: WriteOptions & { expected?: { key: Key; version: bigint }[] } = {},
  ): Promise<v1.WriteRecordsResponse> {
    const expected = options.expected?.map(({ key, version }) => ({ key: keyBytes(key), version }));
    const request = { requestId: options.requestId, scope: this.#scope, changes, expected };
    return this.#connection.call(writeRecords, request, options);
  }
}

/** The records of a call that is repeated for each page. */
function paged(
  call: (resumeToken: string) => Promise<{ records: v1.Record[]; resumeToken: string }>,
): Stream<v1.Record> {
  return new Stream(async function* () {
    let resumeToken = "";
    do {
      const page = await call(resumeToken);
      yield* page.records;
      resumeToken = page.resumeToken;
    } while (resumeToken);
  });
}

function keyBytes(key: Key): Uint8Array {
  if (key instanceof Uint8Array) return key;
  if (typeof key !== "string") {
    throw invalid(`a record's key cannot be of type ${typeof key}: give bytes or text`);
  }
  if (/\p{Surrogate}/u.test(key)) {
    throw invalid(`the key ${JSON.stringify(key)} has a lone surrogate: give bytes`);
  }
  return utf8(key);
}

/** Refuses whatever the daemon would read as a wider range than was meant. */
function keyRange(range: KeyRange): Init<typeof v1.KeyRangeSchema> {
  const { prefix = "", start = "", end, ...others } = fieldsOf(range);
  const [stray] = Object.keys(others);
  if (stray) throw invalid(`a range of keys has no field ${JSON.stringify(stray)}`);
  if (end?.length === 0) throw invalid("end cannot be empty: no key is below that");
  return { prefix: keyBytes(prefix), start: keyBytes(start), end: keyBytes(end ?? "") };
}

function fieldsOf<Range extends KeyRange>(range: Range): Range {
  if (typeof range === "object" && range !== null && !("length" in range)) return range;
  throw invalid("a range of keys must be an object, such as { prefix }");
}
