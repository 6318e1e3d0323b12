// Compiling by hand, for a caller who sends requests and answers recalls itself.

import { Context, type Json } from "./context.js";
import { type Conversation as NativeConversation, asText, native, warn } from "./native.js";
import type { Config } from "./types.js";

/** The keys of a settings file. They win over that file, whose path is `config`, and over the environment. */
export type Settings = Partial<Config> & { config?: string };

export interface Compiled {
  /** The body, ready to be an SDK's arguments. */
  request: Json;
  /** The same as JSON text. */
  body: string;
  /** What was done and why: the fields of `tersec inspect --json`. */
  report: Json;
  /** The report in a few lines. */
  summary: string;
}

/** The requests of one conversation, and what has been sent of them. */
export class Conversation {
  readonly #native: NativeConversation;

  /** A new conversation, or the one that was saved as `state`. */
  constructor({ config, ...settings }: Settings = {}, state?: string) {
    this.#native = new native.Conversation(JSON.stringify(settings), config, state);
  }

  async compile(request: Context | object | string): Promise<Compiled> {
    const source = request instanceof Context ? request.native : asText(request);
    const { body, report, summary, warnings } = await this.#native.compile(source);
    warnings.forEach(warn);
    return { request: JSON.parse(body), body, report: JSON.parse(report), summary };
  }

  /** Whether `tool` is this conversation's recall tool. */
  isRecall(tool: string): Promise<boolean> {
    return this.#native.isRecall(tool);
  }

  /** The messages that answer a call of the recall tool, given as the reply holds it. */
  async recall(call: object | string): Promise<Json[]> {
    return JSON.parse(await this.#native.recall(asText(call)));
  }

  save(): Promise<string> {
    return this.#native.save();
  }
}

/** Compiles one request. In a loop, keep a `Conversation`, which pays only for each new turn. */
export async function compile(request: Context | object | string, settings: Settings = {}): Promise<Compiled> {
  return new Conversation(settings).compile(request);
}
