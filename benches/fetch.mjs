// Times calls with and without `tersec.fetch`, for `wrap.py`, which writes the requests to its standard input.

import { createRequire } from "node:module";
import { json } from "node:stream/consumers";

const require = createRequire(new URL("../node/package.json", import.meta.url));
const tersec = require("tersec");
const { api, url, requests } = await json(process.stdin);
const Client = require(api === "chat" ? "openai" : "@anthropic-ai/sdk").default;
const clients = [fetch, tersec.fetch()].map((fetch) => new Client({ fetch, baseURL: url, apiKey: "dummy" }));

const seconds = [[], []];
for (const request of requests) {
  for (const [index, client] of clients.entries()) {
    const start = performance.now();
    await (api === "chat" ? client.chat.completions : client.messages).create(request);
    seconds[index].push((performance.now() - start) / 1000);
  }
}
console.log(JSON.stringify(seconds));
