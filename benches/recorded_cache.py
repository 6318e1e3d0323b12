"""Predicted cache reads against those that providers billed, where one recorded request follows another.

Usage: python benches/recorded_cache.py FORMAT.jsonl...

Each line holds a `request`, its `usage`, the `source` recording, its place `seq` there and, for Gemini, the `model`.
"""

import json
import re
import sys
import warnings
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import tersec

CLOSE = 0.1
# The provider's own tools and stored content add tokens that are not in the body.
ELSEWHERE = re.compile(r'"(cachedContent|previous_response_id|file_id|container)"|"type": "(web_search|code_)')


def reads(path: Path) -> Iterator[tuple[int, int]]:
    """The predicted and the billed read of each request whose predecessor was recorded too."""
    rows = sorted(map(json.loads, path.read_text().splitlines()), key=lambda row: (row["source"], row["seq"]))
    for _, recording in groupby(rows, lambda row: row["source"]):
        conversation, last = None, None
        for row in recording:
            body = json.dumps(row["request"])
            if not row["usage"] or ELSEWHERE.search(body) or path.stem == "anthropic" and "cache_control" not in body:
                continue
            settings: Any = {"format": path.stem, "model": row.get("model") or row["request"]["model"]}
            conversation = conversation or tersec.Compiler(target="none", **settings).conversation()
            conversation.compile(body)
            observed = conversation.observe({"usage": row["usage"]})
            if last == row["seq"] - 1:
                yield observed["predicted"]["read"], observed["billed"]["read"]
            last = row["seq"]


def main(paths: list[str]) -> None:
    warnings.simplefilter("ignore", tersec.CompileWarning)
    print(f"{'':18}  neither  within {CLOSE:.0%}  further off  only predicted  only billed")
    for path in map(Path, paths):
        pairs = list(reads(path))
        both = [abs(predicted / billed - 1) <= CLOSE for predicted, billed in pairs if predicted and billed]
        predicted, billed = (sum(pair[side] > 0 for pair in pairs) - len(both) for side in (0, 1))
        print(f"{path.stem:18}{pairs.count((0, 0)):9}{sum(both):12}{both.count(False):13}{predicted:16}{billed:13}")


if __name__ == "__main__":
    main(sys.argv[1:])
