"""A caller's ordinary tool loop on each API, which knows nothing of tersec."""

import asyncio

import anthropic
import openai

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
APIS = ["anthropic", "chat", "responses"]


def client(api, url, asynchronous=False):
    if api == "anthropic":
        return (anthropic.AsyncAnthropic if asynchronous else anthropic.Anthropic)(base_url=url, api_key="k")
    return (openai.AsyncOpenAI if asynchronous else openai.OpenAI)(base_url=f"{url}/v1", api_key="k")


def page(topic, lines=150):
    return "\n".join(f"{topic} and some plain words about the weather on day {day % 7}" for day in range(lines))


class Agent:
    def __init__(self, api, client, task="Read the pages.", stream=False, model=None, result=None):
        self.api, self.client, self.stream, self.task = api, client, stream, task
        self.model = model or ("claude-sonnet-5" if api == "anthropic" else "gpt-5.4")
        self.history = [{"role": "user", "content": task}]
        self.result = lambda id: result(int(id.split("_")[1])) if result else page(task + id)
        self.loop = asyncio.new_event_loop()

    def endpoint(self):
        function = {"name": "fetch", "parameters": SCHEMA}
        if self.api == "anthropic":
            tools = [{"name": "fetch", "input_schema": SCHEMA}]
            return self.client.messages, {"messages": self.history, "tools": tools, "max_tokens": 16}
        if self.api == "chat":
            tools = [{"type": "function", "function": {**function, "strict": True}}]
            return self.client.chat.completions, {"messages": self.history, "tools": tools, "max_tokens": 16}
        tools = [{"type": "function", **function}]
        return self.client.responses, {"input": self.history, "tools": tools, "max_output_tokens": 16}

    def ask(self):
        endpoint, arguments = self.endpoint()
        final = {"anthropic": "message", "chat": "completion", "responses": "response"}[self.api]

        async def asked():
            if not self.stream:
                return await endpoint.create(model=self.model, **arguments)
            async with endpoint.stream(model=self.model, **arguments) as stream:
                return await getattr(stream, f"get_final_{final}")()

        if "Async" in type(self.client).__name__:
            return self.loop.run_until_complete(asked())
        if not self.stream:
            return endpoint.create(model=self.model, **arguments)
        with endpoint.stream(model=self.model, **arguments) as stream:
            return getattr(stream, f"get_final_{final}")()

    def step(self):
        """One turn. Returns the names of the tools that were called, and the output tokens."""
        reply = self.ask()
        if self.api == "anthropic":
            calls = [(block.id, block.name) for block in reply.content if block.type == "tool_use"]
            results = [{"type": "tool_result", "tool_use_id": id, "content": self.result(id)} for id, _ in calls]
            self.history += [{"role": "assistant", "content": reply.content}]
            self.history += [{"role": "user", "content": results}] * bool(calls)
        elif self.api == "chat":
            message = reply.choices[0].message
            calls = [(call.id, call.function.name) for call in message.tool_calls or []]
            self.history += [
                message,
                *({"role": "tool", "tool_call_id": i, "content": self.result(i)} for i, _ in calls),
            ]
        else:
            calls = [(item.call_id, item.name) for item in reply.output if item.type == "function_call"]
            self.history += reply.output
            self.history += [{"type": "function_call_output", "call_id": i, "output": self.result(i)} for i, _ in calls]
        self.history += [{"role": "user", "content": "Go on."}] * (not calls)
        return [name for _, name in calls], getattr(reply.usage, "output_tokens", None) or reply.usage.completion_tokens
