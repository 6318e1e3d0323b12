"""Time to the first token and in all, on a growing conversation, for the plain request and each target.

It ends with the `speed` of the catalogue that fits these times.

Usage: scripts/with-llama python benches/self_hosted.py
"""

import json
import os
import time
from pathlib import Path
from typing import Any

import numpy
import openai
import tersec

TURNS = 10
RECALL_CALL_TOKENS = 60


def main() -> None:
    client = openai.OpenAI(base_url=os.environ["TERSEC_TEST_LLAMA"] + "/v1", api_key="none")
    example = json.loads((Path(__file__).parents[1] / "examples/coding.json").read_text())
    recording = tersec.compile(example, target="none", to="openai-chat", model="llama.cpp").request
    for message in recording["messages"]:
        # The test model holds 8,192 tokens, so long lists are cut.
        if message["role"] == "tool" and message["content"].startswith("["):
            message["content"] = json.dumps(json.loads(message["content"])[:7], indent=2)
        elif message["role"] == "tool":
            message["content"] = "\n".join(message["content"].split("\n")[:30])
    samples: list[tuple[int, int, float]] = []
    decoding: list[float] = []
    print("target   first token   in all  uncached tokens  last request")
    for target in ("none", "cost", "quality", "speed"):
        conversation = tersec.Compiler(target=target).conversation()
        first = total = 0.0
        uncached = size = 0
        for turn in range(TURNS + 1):
            # No target gains from what another left in the cache.
            messages = [{"role": "system", "content": target}, *recording["messages"][1 : 2 + 2 * turn]]
            start = time.perf_counter()
            request: dict[str, Any] = conversation.compile({**recording, "messages": messages}).request
            request |= {"max_completion_tokens": 8, "stream": True, "stream_options": {"include_usage": True}}
            arrivals = [(time.perf_counter() - start, chunk) for chunk in client.chat.completions.create(**request)]
            usage = arrivals[-1][1].usage
            first, total, size = first + arrivals[0][0], total + arrivals[-1][0], usage.prompt_tokens
            fresh = size - usage.prompt_tokens_details.cached_tokens
            uncached += fresh
            samples.append((fresh, size, arrivals[-1][0]))
            decoding.append((arrivals[-1][0] - arrivals[0][0]) / max(usage.completion_tokens - 1, 1))
        print(f"{target:8}{first:10.1f} s{total:7.1f} s{uncached:17}{size:14}", flush=True)
    table = numpy.array(samples)
    (token, context), *_ = numpy.linalg.lstsq(table[:, :2], table[:, 2])
    round_trip = RECALL_CALL_TOKENS * numpy.median(decoding) / token
    print(f"speed = {{ context = {context / token:.2f}, round_trip = {round_trip:.0f} }}")


if __name__ == "__main__":
    main()
