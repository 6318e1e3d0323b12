"""A warm `compile` from Python against Headroom's `compress`, on each request of the conversations given.

Usage: python benches/headroom_ratio.py CHAT_CONVERSATION.json...   (needs headroom-ai and litellm)
"""

import json
import statistics
import sys
import time
from pathlib import Path

import tersec
from headroom import compress

MODEL = "gpt-5.4"


def main(paths: list[str]) -> None:
    ours: list[float] = []
    theirs: list[float] = []
    compiler = tersec.Compiler(model=MODEL, recall=True)
    for path in paths:
        recording, conversation = json.loads(Path(path).read_text()), compiler.conversation()
        ends = [end for end, message in enumerate(recording["messages"]) if end and message["role"] == "assistant"]
        for end in ends:
            request = {**recording, "messages": recording["messages"][:end]}
            start = time.perf_counter()
            assert conversation.compile(request).request["messages"]
            middle = time.perf_counter()
            compress(request["messages"], model=MODEL)
            if end != ends[0]:
                ours.append(middle - start)
                theirs.append(time.perf_counter() - middle)
    mine, other = statistics.median(ours), statistics.median(theirs)
    print(f"{len(ours)} requests: tersec {mine * 1e3:.2f} ms, Headroom {other * 1e3:.2f} ms, {other / mine:.1f} times")


if __name__ == "__main__":
    main(sys.argv[1:])
