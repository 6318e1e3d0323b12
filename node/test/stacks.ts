// Each library's own tool loop over `tersec.fetch`. python/tests/test_node.py runs it against the scripted provider.
// Usage: node stacks.js LIBRARY URL plain|stream [STORE PLACE]

import { createAnthropic } from "@ai-sdk/anthropic";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI, type FunctionCall, type PartListUnion } from "@google/genai";
import { ChatAnthropic } from "@langchain/anthropic";
import { type AIMessageChunk, type BaseMessage, HumanMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { generateText, stepCountIs, streamText } from "ai";
import OpenAI from "openai";
import * as tersec from "tersec";
import { z } from "zod";

const [library, url, mode, storeKind, place] = process.argv.slice(2);
const streams = mode === "stream";
const TASK = "Read the pages.";
const CLAUDE = "claude-sonnet-5";
const SCHEMA = { type: "object", properties: { n: { type: "integer" } } } as const;
const ARGUMENTS = z.object({ n: z.number() });
const apiKey = "dummy";
const fetched: number[] = [];

function page(input: unknown): string {
  const { n } = ARGUMENTS.parse(input);
  fetched.push(n);
  return Array.from({ length: 150 }, (_, day) => `page ${n} and some plain words on day ${day % 7}`).join(" ");
}

const entries = new Map<string, string>();
const STORES: Record<string, () => tersec.Store> = {
  memory: () => tersec.memoryStore(),
  sqlite: () => tersec.sqliteStore(place),
  redis: () => tersec.redisStore(place),
  own: () => ({ get: async (key) => entries.get(key), put: async (key, text) => entries.set(key, text) }),
};

const outcomes: tersec.Outcome[] = [];
const options: tersec.Options = {
  horizon: 50,
  rules: 'shorten(tool="fetch", after=1)',
  store: STORES[storeKind]?.(),
  on_outcome: (outcome) => outcomes.push(outcome),
};
// With a store, each request goes to a worker that has never seen the conversation.
const fetch: typeof globalThis.fetch = storeKind ? (...request) => tersec.fetch(options)(...request) : tersec.fetch(options);

/** Each returns all that its caller saw. */
const LOOPS: Record<string, () => Promise<unknown>> = {
  async anthropic() {
    const client = new Anthropic({ fetch, apiKey, baseURL: url });
    const messages: Anthropic.MessageParam[] = [{ role: "user", content: TASK }];
    const request = { model: CLAUDE, max_tokens: 16, messages, tools: [{ name: "fetch", input_schema: SCHEMA }] };
    for (;;) {
      const reply = await (streams ? client.messages.stream(request).finalMessage() : client.messages.create(request));
      messages.push({ role: "assistant", content: reply.content });
      const calls = reply.content.filter((block) => block.type === "tool_use");
      if (!calls.length) return messages;
      const content = calls.map((it) => ({ type: "tool_result" as const, tool_use_id: it.id, content: page(it.input) }));
      messages.push({ role: "user", content });
    }
  },

  async openai() {
    const { completions } = new OpenAI({ fetch, apiKey, baseURL: `${url}/v1` }).chat;
    const fetcher = { name: "fetch", description: "Fetches.", parameters: SCHEMA, parse: JSON.parse, function: page };
    const request = {
      model: "gpt-5.4",
      messages: [{ role: "user" as const, content: TASK }],
      tools: [{ type: "function" as const, function: fetcher }],
    };
    const runner = streams ? completions.runTools({ ...request, stream: true }) : completions.runTools(request);
    await runner.done();
    return runner.messages;
  },

  async google() {
    const client = new GoogleGenAI({ apiKey, httpOptions: { fetch, baseUrl: url } });
    const tools = [{ functionDeclarations: [{ name: "fetch", parametersJsonSchema: SCHEMA }] }];
    const chat = client.chats.create({ model: "gemini-3.8-flash", config: { tools } });
    let message: PartListUnion = TASK;
    for (;;) {
      const calls: FunctionCall[] = [];
      for await (const part of streams ? await chat.sendMessageStream({ message }) : [await chat.sendMessage({ message })]) {
        calls.push(...(part.functionCalls ?? []));
      }
      if (!calls.length) return chat.getHistory();
      message = calls.map((call) => ({ functionResponse: { name: call.name, response: { output: page(call.args) } } }));
    }
  },

  async vercel() {
    const request = {
      model: createAnthropic({ fetch, apiKey, baseURL: `${url}/v1` })(CLAUDE),
      prompt: TASK,
      tools: { fetch: { inputSchema: ARGUMENTS, execute: page } },
      stopWhen: stepCountIs(9),
    };
    const result = streams ? streamText(request) : await generateText(request);
    return (await result.response).messages;
  },

  async langchain() {
    const fetcher = tool(page, { name: "fetch", description: "Fetches.", schema: ARGUMENTS });
    const chat = new ChatAnthropic({ model: CLAUDE, apiKey, maxTokens: 16, anthropicApiUrl: url, clientOptions: { fetch } });
    const model = chat.bindTools([fetcher]);
    const messages: BaseMessage[] = [new HumanMessage(TASK)];
    for (;;) {
      const chunks: AIMessageChunk[] = [];
      for await (const chunk of streams ? await model.stream(messages) : [await model.invoke(messages)]) chunks.push(chunk);
      const reply = chunks.reduce((whole, chunk) => whole.concat(chunk));
      messages.push(reply);
      if (!reply.tool_calls?.length) return messages;
      for (const call of reply.tool_calls) messages.push(await fetcher.invoke(call));
    }
  },
};

const seen = await LOOPS[library]();
process.once("beforeExit", () => console.log(JSON.stringify({ seen, fetched, recalls: outcomes.map((it) => it.recalls) })));
