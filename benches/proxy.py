"""The time that proxies add before a reply's first byte, and their memory, beside one that only forwards.

Usage: python benches/proxy.py TERSEC [FOLDER]   (Linux, with nginx; FOLDER holds `headroom` and `cliff`)
"""

import asyncio
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workload import Conversation, provider

# The size of a request, the conversations at once, and the turns that each is measured for.
LOADS = [(100_000, 1, 100), (1_000_000, 1, 100), (100_000, 64, 5), (1_000_000, 64, 3)]
# With many conversations, each waits this many seconds between turns on average, as for a model and a tool.
PAUSE = 4.0
PATIENCE = 60
QUIET = {"HEADROOM_BEACON": "off", "HEADROOM_TELEMETRY": "off", "HEADROOM_UPDATE_CHECK": "off"}
QUIET |= dict.fromkeys(("HEADROOM_OFFLINE", "DO_NOT_TRACK", "HF_HUB_OFFLINE"), "1")
QUIET |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
NGINX = """daemon off; master_process off; pid {home}/pid; events {{}}
http {{ access_log off; client_max_body_size 0; client_body_buffer_size 4m; server {{ listen 127.0.0.1:{port};
location / {{ proxy_pass {url}; proxy_http_version 1.1; proxy_buffering off; }} }} }}"""
COMMANDS = {
    "nginx": "nginx -e stderr -c {home}/nginx.conf",
    "tersec": "{tersec} serve --port {port} --upstream {url} --data {home}",
    "CliffCompaction": "{peers}/cliff serve --port {port} --anthropic-upstream {url} --openai-upstream {url}",
    "Headroom": "{peers}/headroom proxy --port {port} --anthropic-api-url {url} --openai-api-url {url} "
    "--no-telemetry --no-subscription-tracking --no-rate-limit --no-cache --disable-kompress",
}


@contextmanager
def started(name: str, url: str) -> Iterator[tuple[int, int]]:
    """A proxy's port and process."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        values = {"home": home, "port": port, "url": url, "tersec": sys.argv[1], "peers": sys.argv[-1]}
        Path(home, "nginx.conf").write_text(NGINX.format(**values))
        # Whatever a proxy would fetch for itself ends at the provider.
        env = {"PATH": os.environ["PATH"], "HOME": home, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1", **QUIET}
        for vocabularies in Path(sys.argv[-1]).parent.glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers"):
            env["TIKTOKEN_CACHE_DIR"] = str(vocabularies)
        command = [word.format(**values) for word in COMMANDS[name].split()]
        with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                while not is_listening(port):
                    assert process.poll() is None, f"{name} did not start"
                    time.sleep(0.1)
                yield port, process.pid
            finally:
                process.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def megabytes(pid: int, field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) >> 10


def requests(seed: int, size: int, turns: int) -> list[bytes]:
    conversation, bodies = Conversation("messages", seed, size - turns * 200), []
    for _ in range(turns):
        bodies.append(json.dumps({"stream": True, **conversation.request()}).encode())
        conversation.grow(lines=5)
    return bodies


async def ask(port: int, body: bytes) -> float:
    """The milliseconds until the first event."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"POST /v1/messages HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\ncontent-type: application/json\r\n"
    head += f"x-api-key: dummy\r\nanthropic-version: 2023-06-01\r\ncontent-length: {len(body)}\r\n\r\n"
    start = time.perf_counter()
    writer.writelines([head.encode(), body])
    try:
        await asyncio.wait_for(reader.readuntil(b"message_start"), PATIENCE)
        taken = time.perf_counter() - start
        await reader.readuntil(b'"message_stop"}')
    except (TimeoutError, asyncio.IncompleteReadError):
        taken = float("inf")
    writer.close()
    return taken * 1e3


async def load(port: int, conversations: list[list[bytes]]) -> list[float]:
    """The first request of each conversation is not timed."""

    async def talk(rank: int, bodies: list[bytes]) -> list[float]:
        times, start, pause = [], time.perf_counter(), PAUSE * (len(conversations) > 1)
        for turn, body in enumerate(bodies):
            await asyncio.sleep(start + pause * (turn + rank / len(conversations)) - time.perf_counter())
            times.append(await ask(port, body))
        return times

    for bodies in conversations:
        await ask(port, bodies[0])
    times = await asyncio.gather(*(talk(rank, bodies[1:]) for rank, bodies in enumerate(conversations)))
    return sorted(time for own in times for time in own)


async def churn(port: int, pid: int) -> None:
    for seed in range(1, 10_001):
        for body in requests(seed, 20_000, 2):
            await ask(port, body)
        if seed % 2000 == 0:
            print(f"tersec after {seed} conversations: {megabytes(pid, 'VmRSS')} MB", flush=True)


async def beside_cold(port: int) -> None:
    warm, times = requests(1, 100_000, 300), []
    await ask(port, warm.pop(0))
    cold = asyncio.create_task(ask(port, requests(2, 4_000_000, 1)[0]))
    while warm and not cold.done():
        times.append(await ask(port, warm.pop(0)))
    print(f"during a cold compile of 4 MB ({await cold:.0f} ms), {len(times)} others took at most {max(times):.1f} ms")


def main() -> None:
    with provider() as url:
        for size, count, turns in LOADS:
            conversations = [requests(seed, size, turns + 1) for seed in range(count)]
            direct = statistics.median(asyncio.run(load(int(url.split(":")[2]), conversations)))
            print(f"{size // 1000} KB, {count} at once; with no proxy {direct:.1f} ms", flush=True)
            for name in list(COMMANDS)[: 4 if len(sys.argv) > 2 else 2]:
                with started(name, url) as (port, pid):
                    times = asyncio.run(load(port, conversations))
                    p50, p99 = (times[round((len(times) - 1) * share)] - direct for share in (0.5, 0.99))
                    print(f"  {name}: p50 {p50:+.1f} ms, p99 {p99:+.1f} ms, {megabytes(pid, 'VmHWM')} MB", flush=True)
        with started("tersec", url) as (port, _):
            asyncio.run(beside_cold(port))
        with started("tersec", url) as (port, pid):
            asyncio.run(churn(port, pid))


if __name__ == "__main__":
    main()
