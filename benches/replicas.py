"""Two replicas on one Redis serve many conversations at once, while each of the three is killed and restarted.

Usage: python benches/replicas.py TERSEC [CONVERSATIONS]   (with redis-server)

The model binds its reasoning and recalls at every third turn, so a replica that lacks any state is refused.
"""

import hashlib
import http.client
import json
import random
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from workload import SOURCE, Json

# Whether a conversation keeps to one replica for as long as that answers, and the seconds for which Redis stays down.
SCENARIOS = [(False, 0.0), (True, 5.0), (False, 5.0)]
# The seconds between kills, and those that a conversation takes for a tool, on average.
CALM = 4.0
PAUSE = 2.0
TOOLS = [{"name": "read", "input_schema": {"type": "object"}}]


class Provider(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.events: list[str] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: Any) -> None:
        """A replica that is killed hangs up."""
        if not isinstance(sys.exc_info()[1], ConnectionError | json.JSONDecodeError):
            super().handle_error(*_)


class Handler(BaseHTTPRequestHandler):
    server: Provider

    def do_POST(self) -> None:
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        body = json.loads(text, object_hook=unmarked)
        seal, replies = hashlib.sha256(json.dumps(body["tools"]).encode()), 0
        for index, message in enumerate(body["messages"]):
            if message["role"] == "assistant":
                replies += 1
                signature = message["content"][0].get("signature")
                if signature is None:
                    self.server.events.append("replies without their reasoning")
                elif not signature.startswith(seal.hexdigest()):
                    self.server.events.append("refused")
                    why = f"messages.{index}.content.0: The block is bound to a different conversation"
                    return self.answer(400, {"type": "error", "error": {"message": why}})
            seal.update(json.dumps(message).encode())

        call = {"type": "tool_use", "id": f"toolu_{secrets.token_hex(12)}", "name": "read", "input": {"n": replies}}
        if replies % 3 == 2:
            call |= {"name": "tersec_recall", "input": {"find": "fn"}}
            self.server.events.append("recalls")
        thinking = {"type": "thinking", "thinking": "", "signature": seal.hexdigest() + secrets.token_hex(8)}
        usage = {"input_tokens": len(text) // 3, "output_tokens": 9}
        reply = {"type": "message", "role": "assistant", "content": [thinking, call], "usage": usage}
        time.sleep(0.05)
        self.answer(200, {**reply, "id": call["id"], "model": body["model"], "stop_reason": "tool_use"})

    def answer(self, status: int, body: Json) -> None:
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: Any) -> None:
        pass


def unmarked(value: Json) -> Json:
    return {key: item for key, item in sorted(value.items()) if key != "cache_control"}


class Server:
    """A process that listens on a port of its own, which `{port}` stands for in its command."""

    def __init__(self, *command: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port: int = free.getsockname()[1]
        self.command = [word.replace("{port}", str(self.port)) for word in command]
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while True:
            assert self.process.poll() is None, f"{self.command} did not start"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.02)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def ask(port: int, messages: list[Json]) -> Json:
    request = {"model": "claude-opus-5-5", "max_tokens": 99, "tools": TOOLS, "messages": messages}
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request("POST", "/v1/messages", json.dumps(request), {"x-api-key": "dummy"})
        reply: Json = json.load(connection.getresponse())
        return reply
    finally:
        connection.close()


def converse(seed: int, ports: list[int], is_sticky: bool, events: list[str], done: threading.Event) -> None:
    draw = random.Random(seed)
    messages: list[Json] = [{"role": "user", "content": [{"type": "text", "text": f"Review part {seed}."}]}]
    replica = seed % len(ports)
    while not done.wait(draw.uniform(0, 2 * PAUSE)):
        if not is_sticky:
            replica = draw.randrange(len(ports))
        try:
            reply = ask(ports[replica], messages)
        except (OSError, http.client.HTTPException):
            # As a load balancer would.
            replica = (replica + 1) % len(ports)
            events.append("sent again")
            continue
        if "content" not in reply:
            events.append("failed")
            continue
        start = draw.randrange(len(SOURCE) - 20)
        result = {"tool_use_id": reply["content"][-1]["id"], "content": "\n".join(SOURCE[start : start + 20])}
        messages.append({"role": "assistant", "content": reply["content"]})
        messages.append({"role": "user", "content": [{"type": "tool_result", **result}]})
        events.append("turns")


def run(tersec: str, conversations: int, is_sticky: bool, outage: float) -> Counter[str]:
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        provider = stack.enter_context(Provider())
        stack.callback(provider.shutdown)
        redis = Server("redis-server", "--bind", "127.0.0.1", "--port", "{port}", "--dir", home, "--appendonly", "yes")
        stack.callback(redis.kill)
        flags = [f"--upstream=http://127.0.0.1:{provider.server_port}", f"--redis=redis://127.0.0.1:{redis.port}"]
        replicas = []
        for name in "ab":
            replicas.append(Server(tersec, "serve", "--port={port}", f"--data={Path(home, name)}", *flags))
            stack.callback(replicas[-1].kill)

        ports, done = [replica.port for replica in replicas], threading.Event()
        with ThreadPoolExecutor(conversations) as pool:
            talks = [pool.submit(converse, it, ports, is_sticky, provider.events, done) for it in range(conversations)]
            try:
                for server, seconds in [(replicas[0], 2.0), (redis, outage), (replicas[1], 2.0)]:
                    time.sleep(CALM)
                    server.kill()
                    time.sleep(seconds)
                    server.start()
                time.sleep(CALM)
            finally:
                done.set()
            for talk in talks:
                talk.result()
        return Counter(provider.events)


def main() -> None:
    conversations = int(sys.argv[2]) if len(sys.argv) > 2 else 200
    for is_sticky, outage in SCENARIOS:
        counts = run(sys.argv[1], conversations, is_sticky, outage)
        names = ["turns", "recalls", "sent again", "failed", "refused", "replies without their reasoning"]
        routing = "one replica while it is up" if is_sticky else "any replica"
        print(f"{routing}, Redis down for {outage:.0f} s:", ", ".join(f"{counts[it]} {it}" for it in names), flush=True)


if __name__ == "__main__":
    main()
