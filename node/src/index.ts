// A context compiler for LLM requests: a lower bill, the same conversation.

export { type Compiled, Conversation, type Settings, compile } from "./compile.js";
export { Context, type Notes } from "./context.js";
export { type Fetch, type Options, fetch } from "./fetch.js";
export { type OwnStore, type Store, memoryStore, redisStore, sqliteStore } from "./stores.js";
export type { Format, Outcome, Totals } from "./types.js";
