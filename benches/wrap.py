"""The time that `wrap` and `tersec.fetch` add to a call, beside the SDK's own, with a history of 100,000 tokens.

Usage: python benches/wrap.py   (needs anthropic and openai, and the package in `node` built)
"""

import copy
import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import anthropic
import openai
import tersec
from workload import MODELS, Conversation, Json, provider

SIZE = 450_000
TURNS = 30


def requests(api: str) -> list[Json]:
    conversation = Conversation(api, seed=1, size=SIZE - TURNS * 1500)
    turns = []
    for _ in range(TURNS + 1):
        turns.append(copy.deepcopy(conversation.request()))
        conversation.grow()
    return turns


def in_python(api: str, url: str) -> list[list[float]]:
    """The seconds of each call, without tersec and with it."""
    plain: Any = (openai.OpenAI if api == "chat" else anthropic.Anthropic)(base_url=url, api_key="dummy")
    clients = [plain, tersec.wrap(plain)]
    seconds: list[list[float]] = [[], []]
    for request in requests(api):
        for own, client in zip(seconds, clients, strict=True):
            start = time.perf_counter()
            (client.chat.completions if api == "chat" else client.messages).create(**request, timeout=60)
            own.append(time.perf_counter() - start)
    return seconds


def in_node(api: str, url: str) -> list[list[float]]:
    task = json.dumps({"api": api, "url": url, "requests": requests(api)})
    return list(
        json.loads(subprocess.check_output(["node", Path(__file__).with_name("fetch.mjs")], input=task.encode()))
    )


if __name__ == "__main__":
    with provider() as url:
        for name, measure in (("wrap", in_python), ("tersec.fetch", in_node)):
            for api, model in MODELS.items():
                seconds = measure(api, url)
                plain, compiled = (statistics.median(own[1:]) * 1e3 for own in seconds)
                print(f"{model}: the SDK takes {plain:.1f} ms, and {name} adds {compiled - plain:.1f} ms", end="")
                print(f" ({compiled / plain - 1:.2f} of that); the first call takes {seconds[1][0] * 1e3:.0f} ms")
