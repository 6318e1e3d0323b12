// The exchange as a `fetch`. The native module says what to send, read and deliver, and this file does it.

import type { Settings } from "./compile.js";
import { type Call, type Pairs, native, warn } from "./native.js";
import { type Store, nativeStore } from "./stores.js";
import type { Outcome, Totals } from "./types.js";

type Send = typeof globalThis.fetch;

export type Options = Settings & {
  /** What sends the requests. By default it is the global `fetch`, as it is now. */
  fetch?: Send;
  /** Where conversations are kept besides this process's memory. */
  store?: Store;
  /** How often the model may recall in one call (default: 4). */
  max_recalls?: number;
  /** Send every request unchanged, and only estimate what would have been saved. */
  shadow?: boolean;
  /** A file that gets each choice, and counts of what was hidden and recalled. */
  records?: string;
  /** Called with what each call cost and saved. */
  on_outcome?: (outcome: Outcome) => unknown;
};

export type Fetch = Send & {
  /** The sums of its outcomes so far. */
  totals(): Totals;
  /** Adds to the `records` how the task of an outcome's `conversation` went. */
  recordTask(conversation: string, succeeded: boolean): void;
};

/** Statuses whose responses cannot be given a body. */
const BODILESS = [204, 205, 304];

/** A `fetch` that compiles each request to a model, and answers recalls itself. Other requests pass unchanged. */
export function fetch(options: Options = {}): Fetch {
  const { fetch: send = globalThis.fetch, store, max_recalls, shadow = false, records, on_outcome, ...rest } = options;
  const { config, ...settings } = rest;
  if (max_recalls !== undefined && !(Number.isInteger(max_recalls) && max_recalls >= 0)) {
    throw new TypeError(`max_recalls: ${max_recalls} is not a number of rounds`);
  }
  const place = store && nativeStore(store);
  const client = new native.Client(JSON.stringify(settings), config, place, max_recalls, shadow, records);

  const compiling: Send = async (input, init) => {
    const own = input instanceof Request ? input : { url: String(input), method: "GET" };
    const method = (init?.method ?? own.method).toUpperCase();
    if (!client.concerns(method, own.url)) return send(input, init);

    const request = await readWhole(input, init);
    request.signal?.throwIfAborted();
    const call = client.begin(own.url, [...new Headers(request.headers)], request.body);
    return new Rounds(call, send, own.url, { ...request, method }, on_outcome).response();
  };
  return Object.assign(compiling, {
    totals: (): Totals => JSON.parse(client.totals()),
    recordTask: (conversation: string, succeeded: boolean): void => client.recordTask(conversation, succeeded),
  });
}

/** A request's options, with all of its body at hand. */
async function readWhole(...[input, init]: Parameters<Send>): Promise<RequestInit & { body: string | Uint8Array }> {
  // This is how SDKs call it, and a `Request` would copy the text twice.
  if (!(input instanceof Request) && typeof init?.body === "string") return { ...init, body: init.body };
  const request = new Request(input, init);
  // A `Request` stops following its caller's signal once it is collected.
  const signal = init?.signal ?? (input instanceof Request ? input.signal : null);
  const body = new Uint8Array(await request.arrayBuffer());
  return { ...init, headers: request.headers, redirect: request.redirect, signal, body };
}

/** The requests to the provider that one call takes. */
class Rounds {
  /** Ends the request to the provider, when the caller aborts or stops reading. */
  readonly #hangUp = new AbortController();
  readonly #steps = this.#run();
  #upstream?: ReadableStreamDefaultReader<Uint8Array>;
  #body?: ReadableStreamDefaultController<Uint8Array>;

  constructor(
    readonly call: Call,
    readonly send: Send,
    readonly url: string,
    readonly init: RequestInit,
    readonly onOutcome: Options["on_outcome"],
  ) {}

  /** The response for the caller. Reading its body takes the exchange to its end. */
  async response(): Promise<Response> {
    const { value: head } = await this.#steps.next();
    if (!head || head instanceof Uint8Array) throw new TypeError("tersec: the exchange ended without a response");
    const body = new ReadableStream<Uint8Array>({
      start: (controller) => void (this.#body = controller),
      pull: async (controller) => {
        const { value } = await this.#steps.next();
        if (value instanceof Uint8Array) controller.enqueue(value);
        else controller.close();
      },
      cancel: (reason) => this.#stop(reason),
    });
    const isBodiless = BODILESS.includes(head.status);
    if (isBodiless) await body.cancel();
    return Object.defineProperty(new Response(isBodiless ? null : body, head), "url", { value: this.url });
  }

  /** Yields the head, and then the bytes. */
  async *#run(): AsyncGenerator<{ status: number; headers: Pairs } | Uint8Array, void> {
    const { signal } = this.init;
    const abort = (): void => {
      this.#body?.error(signal?.reason);
      void this.#stop(signal?.reason);
    };
    signal?.addEventListener("abort", abort);
    try {
      for (let step = this.call.poll(); step; step = this.call.poll()) {
        this.#hangUp.signal.throwIfAborted();
        switch (step.kind) {
          case "work":
            await this.call.work();
            break;
          case "send":
            await this.#sendRound(step.headers, step.data);
            break;
          case "read":
            this.call.receive((await this.#upstream?.read())?.value);
            break;
          case "head":
            yield step;
            break;
          case "data":
            yield step.data;
        }
      }
    } finally {
      signal?.removeEventListener("abort", abort);
      this.#closeUpstream();
      this.#report();
    }
  }

  async #sendRound(headers: Pairs, body: Uint8Array): Promise<void> {
    const { send } = this;
    this.#closeUpstream();
    this.call.takeWarnings().forEach(warn);
    const response = await send(this.url, { ...this.init, headers, body, signal: this.#hangUp.signal });
    this.#upstream = response.body?.getReader();
    this.call.receiveHead(response.status, [...response.headers]);
  }

  async #stop(reason: unknown): Promise<void> {
    this.#hangUp.abort(reason);
    await this.#steps.return();
  }

  #closeUpstream(): void {
    // One that has failed has already said so to its reader.
    this.#upstream?.cancel().catch(() => {});
  }

  #report(): void {
    const outcome = this.call.end();
    this.call.takeWarnings().forEach(warn);
    const { onOutcome } = this;
    if (!outcome || !onOutcome) return;
    // A callback that throws or rejects does not fail the request.
    const tell = async (): Promise<unknown> => onOutcome(JSON.parse(outcome));
    tell().catch((cause) => warn(`on_outcome failed: ${cause}`));
  }
}
