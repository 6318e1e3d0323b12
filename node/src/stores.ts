// Where a `fetch` keeps its conversations, besides its own memory.

import { type Answer, type Pairs, type Store as BuiltInStore, native, warn } from "./native.js";

/** Text by key. It holds parts of your conversations, so guard it as you do those. A failure is only a warning. */
export interface OwnStore {
  get(key: string): string | null | undefined | Promise<string | null | undefined>;
  put(key: string, text: string): unknown;
  /** After how long it drops an entry, if it does. */
  seconds?: number;
}

export type Store = BuiltInStore | OwnStore;

/** This process's memory, for several of `fetch` to share. Past `maxBytes`, the least recently used is dropped. */
export function memoryStore(maxBytes: number = 256 << 20): Store {
  return native.Store.memory(maxBytes);
}

/** A file that one machine's workers can share. A conversation lives for `seconds`, by default a week. */
export function sqliteStore(path: string, seconds?: number): Store {
  const store = native.Store.sqlite(path, seconds);
  if (store.damage) warn(store.damage);
  return store;
}

/** A Redis server at a `redis://` URL. A conversation lives for `seconds`, by default a week. */
export function redisStore(url: string, seconds?: number): Store {
  return native.Store.redis(url, seconds);
}

/** @internal */
export function nativeStore(store: Store): BuiltInStore {
  if (store instanceof native.Store) return store;
  if (typeof store.get !== "function" || typeof store.put !== "function") {
    throw new TypeError("store: give one of tersec's stores, or an object with `get` and `put`");
  }
  const run = async (keys: string[], entries: Pairs, answer: Answer): Promise<void> => {
    try {
      // An entry may point to those ahead of it, so they are written in order.
      for (const [key, text] of entries) await store.put(key, text);
      answer.give(await Promise.all(keys.map((key) => store.get(key))));
    } catch (cause) {
      answer.fail(String(cause));
    }
  };
  return native.Store.own(run, store.seconds);
}
