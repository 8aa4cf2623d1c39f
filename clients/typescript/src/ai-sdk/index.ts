/// <reference lib="esnext.disposable" preserve="true" />

export type { Generate, Run } from "./reply.js";
export type { ChatRequest } from "./request.js";
export { ChatStore, type ChatStoreOptions } from "./store.js";
