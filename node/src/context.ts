// The builder: a context in no provider's format.

import { type Context as NativeContext, asText, native } from "./native.js";
import type { Format, Notes as AllNotes } from "./types.js";
import { valueJson } from "./values.js";

/** JSON whose shape is a provider's. It fits the arguments of any SDK. */
export type Json = any;
export type Notes = Partial<AllNotes>;

/** Prompts, examples, data, messages, tools and images, in order. Each method that adds one returns the context. */
export class Context {
  /** @internal */
  native: NativeContext;

  constructor(model: string, options: { max_tokens?: number } = {}) {
    this.native = new native.Context(model, options.max_tokens);
  }

  /** The context that `save` saved. */
  static load(saved: string): Context {
    return Object.assign(new Context(""), { native: native.Context.load(saved) });
  }

  system(text: string, notes?: Notes): this {
    return this.#add("system", [text], notes);
  }

  user(text: string, notes?: Notes): this {
    return this.#add("user", [text], notes);
  }

  assistant(text: string, notes?: Notes): this {
    return this.#add("assistant", [text], notes);
  }

  /** Adds a few-shot example. */
  example(input: string, output: string, notes?: Notes): this {
    return this.#add("example", [input, output], notes);
  }

  /** Adds JSON values, maps, sets, dates, big integers or NaN. */
  data(name: string, value: unknown, notes?: Notes): this {
    return this.#add("data", [name, valueJson(value)], notes);
  }

  /** Adds rows of data. */
  table(name: string, columns: string[], rows: unknown[][], notes?: Notes): this {
    return this.#add("table", [name, valueJson(rows), ...columns], notes);
  }

  document(name: string, text: string, notes?: Notes): this {
    return this.#add("document", [name, text], notes);
  }

  /** Declares a tool, with the JSON Schema of its arguments. */
  tool(name: string, description: string, schema: object): this {
    return this.#add("tool", [name, description, JSON.stringify(schema)]);
  }

  /** Adds the model's call of a tool. */
  call(id: string, tool: string, input: unknown, notes?: Notes): this {
    return this.#add("call", [id, tool, JSON.stringify(input)], notes);
  }

  /** Adds the answer to the call `id`. */
  result(id: string, text: string, notes?: Notes): this {
    return this.#add("result", [id, text], notes);
  }

  /** Adds a PNG, JPEG, GIF or WebP file. */
  image(file: Uint8Array, notes?: Notes): this {
    return this.#add("image", [], notes, file);
  }

  /** Adds the model's reply, with its reasoning and calls, from the SDK's response or its JSON. */
  reply(response: object | string): this {
    return this.#add("reply", [asText(response)]);
  }

  /** The words of the model's last reply, if nothing has been added since. */
  get answer(): string | null {
    return this.native.answer();
  }

  /** The arguments for an SDK that sends through `tersec.fetch`, by default in the model's own format. */
  async request(format?: Format): Promise<Json> {
    return JSON.parse(await this.native.request(format));
  }

  /** The context as JSON, for `Context.load` or `tersec inspect`. */
  save(): Promise<string> {
    return this.native.save();
  }

  #add(kind: string, texts: string[], notes: Notes = {}, file?: Uint8Array): this {
    this.native.add(kind, texts, JSON.stringify(notes), file);
    return this;
  }
}
