"""What the proxy spends on a turn as a conversation grows, and its memory under many conversations with images.

Usage: python benches/state.py TERSEC [turns | clock | images]   (Linux)
"""

import asyncio
import base64
import json
import random
import socket
import sqlite3
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from proxy import ask, is_listening, megabytes
from workload import Conversation, provider, response

# The last third of the turns up to each of these is measured. Such a stretch holds one checkpoint.
LENGTHS = [300, 3000]
CONVERSATIONS, IMAGES, IMAGE_SIDE = 64, 8, 320


@contextmanager
def started(upstream: str) -> Iterator[tuple[int, int, Path]]:
    """A proxy's port, process and state file."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as data:
        command = [sys.argv[1], "serve", "--port", str(port), "--upstream", upstream, "--data", data]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                while not is_listening(port):
                    assert process.poll() is None, "the proxy did not start"
                    time.sleep(0.1)
                yield port, process.pid, Path(data, "state.sqlite")
            finally:
                process.kill()


def processor_ms(pid: int) -> float:
    """The time that all threads of a process have run for. The clock's id is what `clock_getcpuclockid` gives."""
    return time.clock_gettime(~pid << 3 | 2) * 1e3


def stored_bytes(file: Path) -> int:
    with closing(sqlite3.connect(file)) as database:
        return int(database.execute("SELECT total(length(key) + length(text)) FROM entries").fetchone()[0])


def turn(port: int, pid: int, upstream: socket.socket, body: bytes) -> tuple[float, float]:
    """The proxy's processor time until the provider has the request, and from then until the client has the reply."""
    start = processor_ms(pid)
    with closing(HTTPConnection("127.0.0.1", port)) as client:
        client.request("POST", "/v1/messages", body)
        with upstream.accept()[0] as connection, connection.makefile("rb") as reader:
            head = b"".join(iter(reader.readline, b"\r\n"))
            sent = reader.read(int(head.lower().split(b"content-length:")[1].split()[0]))
            middle = processor_ms(pid)
            connection.sendall(response(head, sent).replace(b"\r\n", b"\r\nconnection: close\r\n", 1))
        assert b"tool_use" in client.getresponse().read()
    return middle - start, processor_ms(pid) - middle


def turns(lengths: list[int], has_clock: bool) -> None:
    conversation = Conversation("messages", 0, 0)
    with (
        socket.create_server(("127.0.0.1", 0)) as upstream,
        started(f"http://127.0.0.1:{upstream.getsockname()[1]}") as (port, pid, file),
    ):

        def step() -> tuple[float, float, int]:
            system = f"You review code. It is {conversation.turn * has_clock} seconds past nine."
            body = json.dumps({"system": system, **conversation.request()}).encode()
            conversation.grow(lines=5)
            return *turn(port, pid, upstream, body), len(body)

        for length in lengths:
            count = length // 3
            while conversation.turn < length - count:
                step()
            before = stored_bytes(file)
            reading, keeping, size = (
                sum(column) / count for column in zip(*[step() for _ in range(count)], strict=True)
            )
            print(
                f"up to turn {length}, at {size / 1e6:.2f} MB: {reading:.2f} ms to read and compile "
                f"({reading / size * 1e6:.1f} ms a MB), {keeping:.2f} ms to take the reply and keep the state, "
                f"{(stored_bytes(file) - before) // count} bytes stored; {stored_bytes(file) / 1e6:.1f} MB in all",
                flush=True,
            )


def photo(seed: int) -> str:
    """A PNG in base64 that does not compress, as a photograph would not."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    noise = random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(3 * IMAGE_SIDE) for _ in range(IMAGE_SIDE))
    head = struct.pack(">IIBBBBB", IMAGE_SIDE, IMAGE_SIDE, 8, 2, 0, 0, 0)
    file = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", zlib.compress(rows, 0)) + chunk(b"IEND", b"")
    return base64.b64encode(file).decode()


async def talk(port: int, seed: int) -> int:
    """Each result of the conversation comes with a picture. Returns the size of its last request."""
    conversation = Conversation("messages", seed, 0)
    for number in range(IMAGES + 1):
        body = json.dumps({"stream": True, **conversation.request()}).encode()
        assert await ask(port, body) < float("inf")
        conversation.grow(lines=5)
        source = {"type": "base64", "media_type": "image/png", "data": photo(seed * 100 + number)}
        conversation.messages[-1]["content"].append({"type": "image", "source": source})
    return len(body)


async def images(port: int, pid: int) -> None:
    sizes = await asyncio.gather(*(talk(port, seed) for seed in range(CONVERSATIONS)))
    print(f"{CONVERSATIONS} conversations at once, of up to {max(sizes) / 1e6:.1f} MB: {megabytes(pid, 'VmHWM')} MB")


def main() -> None:
    parts = sys.argv[2:] or ["turns", "clock", "images"]
    if "turns" in parts:
        turns(LENGTHS, has_clock=False)
    if "clock" in parts:
        print("With a clock in the prompt:")
        turns(LENGTHS[:1], has_clock=True)
    if "images" in parts:
        with provider() as url, started(url) as (port, pid, _):
            asyncio.run(images(port, pid))


if __name__ == "__main__":
    main()
