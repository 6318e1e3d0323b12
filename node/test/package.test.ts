import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { type ServerResponse, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { type TestContext, test } from "node:test";

import Anthropic from "@anthropic-ai/sdk";
import * as tersec from "tersec";

const MODEL = "claude-sonnet-5";
const TOOLS = [{ name: "fetch", input_schema: { type: "object" } }];
const REQUEST = { model: MODEL, max_tokens: 9, tools: TOOLS, messages: [{ role: "user", content: "Hi" }] };
const REPLY = { role: "assistant", content: [{ type: "text", text: "Hello" }], usage: { input_tokens: 9, output_tokens: 2 } };
const post = (body: object, signal?: AbortSignal) => ({ method: "POST", body: JSON.stringify(body), signal });
const reply = (response: ServerResponse) => response.setHeader("content-type", "application/json").end(JSON.stringify(REPLY));

async function provider(t: TestContext, answer: (response: ServerResponse) => unknown = reply) {
  const bodies: any[] = [];
  const server = createServer(async (request, response) => {
    bodies.push(await json(request));
    answer(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const base = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { base, url: `${base}/v1/messages`, bodies };
}

/** A provider that never finishes. `hungUp` is done once its connection is closed. */
async function stalling(t: TestContext, begin: (response: ServerResponse) => unknown) {
  let onClose = () => {};
  const hungUp = new Promise<void>((resolve) => (onClose = resolve));
  return { hungUp, ...(await provider(t, (response) => begin(response.on("close", onClose)))) };
}

test("a call has an outcome, and adds to the totals", async (t) => {
  const { url, bodies } = await provider(t);
  const outcomes: tersec.Outcome[] = [];
  const fetch = tersec.fetch({ on_outcome: (outcome) => outcomes.push(outcome) });
  assert.deepEqual(await (await fetch(url, post(REQUEST))).json(), REPLY);
  assert.deepEqual(await (await fetch(new Request(url, post(REQUEST)))).json(), REPLY);
  assert.deepEqual(bodies.map((body) => body.tools.length), [2, 2]);
  assert.deepEqual(outcomes.map((it) => [it.mode, it.billed.output]), [["compiled", 2], ["compiled", 2]]);
  assert.equal(fetch.totals().compiled, 2);
});

test("other requests and the provider's errors pass unchanged", async (t) => {
  const { base, url, bodies } = await provider(t, (response) => response.writeHead(429, { "retry-after": "3" }).end("Slow"));
  const fetch = tersec.fetch();
  await (await fetch(`${base}/v1/embeddings`, post(REQUEST))).text();
  assert.deepEqual([bodies, fetch.totals().requests], [[REQUEST], 0]);
  const response = await fetch(url, post(REQUEST));
  assert.deepEqual([response.status, response.headers.get("retry-after"), await response.text()], [429, "3", "Slow"]);
});

test("the event loop turns while a request is compiled", async () => {
  let turns = 0;
  const send = async () => Response.json({ ...REPLY, turns });
  const long = { ...REQUEST, messages: [{ role: "user", content: "many different words ".repeat(20_000) }] };
  const ticker = setInterval(() => turns++, 0);
  const response = await tersec.fetch({ fetch: send })("http://127.0.0.1/v1/messages", post(long));
  clearInterval(ticker);
  assert.ok(((await response.json()) as { turns: number }).turns > 0);
});

test("an abort ends a request that has had no answer", async (t) => {
  const caller = new AbortController();
  const { url, hungUp } = await stalling(t, () => caller.abort());
  const fetch = tersec.fetch();
  await assert.rejects(fetch(url, post(REQUEST, caller.signal)), { name: "AbortError" });
  await hungUp;
  assert.equal(fetch.totals().failed, 1);
});

for (const how of ["abort", "cancel"]) {
  test(`${how} ends a stream while it is being waited for`, async (t) => {
    const start = `event: message_start\ndata: ${JSON.stringify({ type: "message_start", message: REPLY })}\n\n`;
    const { url, hungUp } = await stalling(t, (it) => it.setHeader("content-type", "text/event-stream").write(start));
    const caller = new AbortController();
    const fetch = tersec.fetch();
    const reader = (await fetch(url, post({ ...REQUEST, stream: true }, caller.signal))).body!.getReader();
    assert.equal(Buffer.from((await reader.read()).value).toString(), start);
    const waiting = reader.read();
    if (how === "abort") {
      caller.abort();
      await assert.rejects(waiting, { name: "AbortError" });
    } else {
      await reader.cancel();
    }
    await hungUp;
    assert.equal(fetch.totals().failed, 1);
  });
}

test("a store or a callback that fails is a warning, and the request goes on", async (t) => {
  const { url } = await provider(t);
  const warnings = t.mock.method(process, "emitWarning", () => {});
  const fail = () => Promise.reject(new Error("out of order"));
  const fetch = tersec.fetch({ store: { get: fail, put: fail }, on_outcome: fail });
  assert.deepEqual(await (await fetch(url, post(REQUEST))).json(), REPLY);
  const said = warnings.mock.calls.map((call) => call.arguments[0]).join("\n");
  assert.match(said, /could not be kept: .*out of order/);
  assert.match(said, /on_outcome failed: .*out of order/);
});

test("a context is sent through an SDK, and takes its reply", async (t) => {
  const { base, bodies } = await provider(t);
  const client = new Anthropic({ fetch: tersec.fetch({ recall: "off" }), apiKey: "dummy", baseURL: base });
  const context = new tersec.Context(MODEL).system("Please be as exact as you can.", { terse: "Be exact." }).user("Hi");
  context.reply(await client.messages.create(await context.request()));
  assert.deepEqual([bodies[0].system[0].text, bodies[0].tersec], ["Be exact.", undefined]);
  assert.equal(tersec.Context.load(await context.save()).answer, "Hello");
});

test("data keeps what JSON alone would lose, and refuses what is no data", async () => {
  const held = { map: new Map([["key", 1]]), set: new Set(["member"]), odd: NaN, big: 10n ** 20n };
  const request = JSON.stringify(await new tersec.Context(MODEL).data("held", held).user("Well?").request());
  for (const word of ["key", "member", "NaN", "100000000000000000000"]) assert.ok(request.includes(word), word);
  assert.throws(() => new tersec.Context(MODEL).data("later", Promise.resolve(1)), { code: "InputError" });
});

test("a task's result goes into the records", async () => {
  const records = join(mkdtempSync(join(tmpdir(), "tersec-")), "records.jsonl");
  tersec.fetch({ records }).recordTask("c1", true);
  assert.match(readFileSync(records, "utf8"), /"c1"/);
  assert.throws(() => tersec.fetch().recordTask("c1", true), { code: "SettingsError" });
});

test("a conversation is compiled by hand, recalled from and restored", async () => {
  const settings = { horizon: 50, rules: 'shorten(tool="fetch", after=1)' };
  const page = "a line of plain words about the weather ".repeat(300);
  const context = new tersec.Context(MODEL).tool("fetch", "Fetches.", { type: "object" }).user("Read.");
  for (const id of ["a", "b", "c"]) context.call(id, "fetch", { id }).result(id, id + page);
  const conversation = new tersec.Conversation(settings);
  const { body, report } = await conversation.compile(context);
  assert.ok(!body.includes(`a${page}`) && report.sent.tokens < report.plain.tokens);
  const call = { type: "tool_use", id: "r", name: "tersec_recall", input: { id: /recall (f\d+\.\d+)/.exec(body)![1] } };
  assert.ok(await conversation.isRecall(call.name));
  assert.ok(JSON.stringify(await conversation.recall(call)).includes(`a${page}`));
  assert.equal((await new tersec.Conversation(settings, await conversation.save()).compile(context)).body, body);
});

test("errors name their kind and their cause", async () => {
  await assert.rejects(tersec.compile({ model: MODEL, messages: [7] }), { code: "InputError", message: /\$\.messages\[0\]/ });
  // @ts-expect-error: the types come from the same declaration as the check.
  assert.throws(() => tersec.fetch({ horizn: 9 }), { code: "SettingsError", message: /horizon/ });
  // @ts-expect-error
  assert.throws(() => tersec.fetch({ recall: "sometimes" }), { code: "SettingsError" });
  // @ts-expect-error
  assert.throws(() => new tersec.Context(MODEL).user("Hi", { pined: true }), { message: /pined/ });
});
