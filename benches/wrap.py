"""What `wrap` adds to a call, beside the SDK's own time, as a conversation grows through 450 KB.

Usage: python benches/wrap.py   (needs anthropic and openai)
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import anthropic
import openai
import tersec
from workload import MODELS, Conversation, provider

SIZE = 450_000
TURNS = 30


def measure(api: str, client: Any, create: Callable[[Any], Any]) -> None:
    conversation, wrapped = Conversation(api, seed=1, size=SIZE - TURNS * 1500), tersec.wrap(client)
    times: list[list[float]] = [[], []]
    for _ in range(TURNS + 1):
        for own, one in zip(times, (client, wrapped), strict=True):
            start = time.perf_counter()
            create(one)(**conversation.request(), timeout=60)
            own.append(time.perf_counter() - start)
        conversation.grow()
    plain, compiled = (statistics.median(own[1:]) * 1e3 for own in times)
    print(f"{MODELS[api]}: the SDK takes {plain:.1f} ms, and wrap adds {compiled - plain:.1f} ms", end="")
    print(f" ({compiled / plain - 1:.2f} of that); the first call takes {times[1][0] * 1e3:.0f} ms")


if __name__ == "__main__":
    with provider() as url:
        measure("messages", anthropic.Anthropic(base_url=url, api_key="dummy"), lambda it: it.messages.create)
        measure("chat", openai.OpenAI(base_url=url, api_key="dummy"), lambda it: it.chat.completions.create)
