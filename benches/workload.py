"""A coding agent's conversation of any size, and a provider that answers it at once."""

import asyncio
import json
import multiprocessing
import random
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

Json = dict[str, Any]

MODELS = {"messages": "claude-sonnet-5", "chat": "gpt-5.4"}
SOURCE = [
    line for path in sorted(Path(__file__).parents[1].glob("*/src/*.rs")) for line in path.read_text().splitlines()
]
LINES_READ = 70


class Conversation:
    """Each turn reads some lines of this project. A result ends in the id that the next call is to have."""

    def __init__(self, api: str, seed: int, size: int) -> None:
        self.api, self.seed, self.turn, self.random = api, seed, 0, random.Random(seed)
        self.messages: list[Json] = [{"role": "user", "content": f"Review the code. next call_{seed}_0"}]
        while size > 0:
            size -= self.grow()

    def grow(self, lines: int = LINES_READ) -> int:
        """Adds the provider's reply and its result, and returns their size."""
        id, start = f"call_{self.seed}_{self.turn}", self.random.randrange(len(SOURCE) - LINES_READ)
        self.turn += 1
        text = "\n".join([*SOURCE[start : start + lines], f"next call_{self.seed}_{self.turn}"])
        block = {"type": "tool_result", "tool_use_id": id, "content": text}
        tool = {"role": "tool", "tool_call_id": id, "content": text}
        self.messages += [reply(self.api, id), tool if self.api == "chat" else {"role": "user", "content": [block]}]
        return len(json.dumps(self.messages[-2:]))

    def request(self) -> Json:
        chat = {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}
        tool = chat if self.api == "chat" else {"name": "read", "input_schema": {"type": "object"}}
        return {"model": MODELS[self.api], "max_tokens": 100, "tools": [tool], "messages": self.messages}


def reply(api: str, id: str) -> Json:
    if api == "chat":
        call = {"id": id, "type": "function", "function": {"name": "read", "arguments": json.dumps({"path": id})}}
        return {"role": "assistant", "tool_calls": [call]}
    return {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "read", "input": {"path": id}}]}


def response(head: bytes, body: bytes) -> bytes:
    named = re.match(rb"next (call_\d+_\d+)", body[max(body.rfind(b"next call_"), 0) :])
    id, size, kind = named[1].decode() if named else "call", len(body) // 4, "application/json"
    usage = {"input_tokens": size, "output_tokens": 9}
    message = {"id": id, "type": "message", "model": MODELS["messages"], **reply("messages", id), "usage": usage}
    text = json.dumps({**message, "stop_reason": "tool_use"})
    if b"/chat/" in head:
        choice = {"index": 0, "message": reply("chat", id), "finish_reason": "tool_calls"}
        text = json.dumps({"choices": [choice], "usage": {"prompt_tokens": size, "completion_tokens": 9}})
    elif re.search(rb'"stream": ?true', body[:200] + body[-200:]):
        events: list[Json] = [
            {"type": "message_start", "message": {**message, "content": []}},
            {"type": "content_block_start", "index": 0, "content_block": reply("messages", id)["content"][0]},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage},
            {"type": "message_stop"},
        ]
        text, kind = "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events), "text/event-stream"
    return f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(text)}\r\n\r\n{text}".encode()


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            length = re.search(rb"(?i)content-length: *(\d+)", head)
            writer.write(response(head, await reader.readexactly(int(length[1]) if length else 0)))
    writer.close()


def serve(listener: socket.socket) -> None:
    async def run() -> None:
        await (await asyncio.start_server(answer, sock=listener, limit=1 << 22, backlog=1024)).serve_forever()

    asyncio.run(run())


@contextmanager
def provider() -> Iterator[str]:
    """The URL of a provider in a process of its own."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.Process(target=serve, args=(listener,))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.terminate()
