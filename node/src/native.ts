// The native module, which `../native` builds. JSON crosses as text.

import { createRequire } from "node:module";

export type Pairs = [string, string][];

export type Step =
  | { kind: "work" | "read" }
  | { kind: "send"; headers: Pairs; data: Uint8Array }
  | { kind: "head"; headers: Pairs; status: number }
  | { kind: "data"; data: Uint8Array };

export interface Call {
  poll(): Step | null;
  work(): Promise<void>;
  receiveHead(status: number, headers: Pairs): void;
  receive(data?: Uint8Array): void;
  end(): string | null;
  takeWarnings(): string[];
}

export interface Client {
  concerns(method: string, url: string): boolean;
  begin(url: string, headers: Pairs, body: string | Uint8Array): Call;
  recordTask(conversation: string, succeeded: boolean): void;
  totals(): string;
}

export interface Context {
  add(kind: string, texts: string[], notes: string, file?: Uint8Array): void;
  answer(): string | null;
  request(format?: string): Promise<string>;
  save(): Promise<string>;
}

export interface Conversation {
  compile(source: string | Context): Promise<{ body: string; report: string; summary: string; warnings: string[] }>;
  isRecall(tool: string): Promise<boolean>;
  recall(call: string): Promise<string>;
  save(): Promise<string>;
}

export interface Store {
  readonly damage: string | null;
}

export interface Answer {
  give(texts: (string | null | undefined)[]): void;
  fail(cause: string): void;
}

type Maybe<T> = T | undefined;

interface Native {
  Client: new (
    settings: string,
    file: Maybe<string>,
    store: Maybe<Store>,
    maxRecalls: Maybe<number>,
    shadow: boolean,
    records: Maybe<string>,
  ) => Client;
  Context: { new (model: string, maxTokens?: number): Context; load(saved: string): Context };
  Conversation: new (settings: string, file?: string, state?: string) => Conversation;
  Store: (abstract new () => Store) & {
    memory(bytes: number): Store;
    sqlite(path: string, seconds?: number): Store;
    redis(url: string, seconds?: number): Store;
    own(callback: (keys: string[], entries: Pairs, answer: Answer) => void, seconds?: number): Store;
  };
}

export const native: Native = createRequire(import.meta.url)(`./tersec.${process.platform}-${process.arch}.node`);

/** JSON text as it is, and anything else written as JSON. */
export function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

const HOUR = 3_600_000;
const recentWarnings = new Set<string>();

/** The same warning is given at most once an hour. */
export function warn(message: string): void {
  if (recentWarnings.has(message)) return;
  recentWarnings.add(message);
  setTimeout(() => recentWarnings.delete(message), HOUR).unref();
  process.emitWarning(message, "TersecWarning");
}
