"""The bill of chats with images under each target, with the default scorer and with perfect scores.

    python benches/image_bills.py LABELLED.jsonl [--model NAME] [--recall images|on] [--table ROWS]

The file is as for `tersec bench images`. Each image is a blank 1200x800 picture. A needed image that was hidden is
charged as a recall: the request once more from the cache, and the image written to it.
"""

import argparse
import json
import struct
import warnings
import zlib
from pathlib import Path
from typing import Any

import tersec

# In plain input tokens, as on Claude.
READ, WRITE = 0.1, 1.25


def png(shade: int) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head, rows = struct.pack(">IIBBBBB", 1200, 800, 8, 0, 0, 0, 0), (b"\0" + bytes([shade]) * 1200) * 800
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def work(bill: dict[str, int]) -> float:
    """What the speed target weighs: each token that is not cached, and half of each token in the context."""
    return bill["tokens"] * 1.5 - bill["read"]


PICTURES = [png(shade) for shade in range(64)]


def context(turns: list[Any], is_perfect: bool, options: argparse.Namespace) -> tuple[tersec.Context, list[str]]:
    """The request that ends in the last of `turns`, and the ids of its images."""
    built = tersec.Context(options.model).system("You help with research. Be exact.")
    ids: list[str] = []
    if options.table:
        built.table(
            "samples", ["id", "site", "depth"], [[n, f"site {n % 9}", n * 7 % 31] for n in range(options.table)]
        )
    for turn in turns:
        for image in turn.get("images", []):
            is_needed = turn is turns[-1] or image["id"] in turns[-1]["needs"]
            score: Any = {"score": 100 * is_needed} if is_perfect else {}
            built.image(PICTURES[len(ids)], description=image["description"], **score)
            ids.append(image["id"])
        built.user(turn["user"])
        if turn is not turns[-1]:
            built.assistant(turn.get("assistant") or "Noted.")
    return built, ids


def replay(turns: list[Any], is_perfect: bool, options: argparse.Namespace, **settings: Any) -> list[float]:
    """Dollars, plain dollars, work, plain work, idle images shown, idle images, needed ones hidden, needed ones."""
    conversation, sums = tersec.Compiler(recall=options.recall, **settings).conversation(), [0.0] * 8
    for end, turn in enumerate(turns, 1):
        request, ids = context(turns[:end], is_perfect, options)
        report = conversation.compile(request).report
        sent, plain = report["sent"], report["plain"]
        images = [fragment for fragment in report["fragments"] if fragment["image"]]
        earlier = list(zip(ids, images, strict=True))[: len(ids) - len(turn.get("images", []))]
        idle = [image["image"]["fate"] != "hidden" for id, image in earlier if id not in turn["needs"]]
        missed = [
            image["tokens"] for id, image in earlier if id in turn["needs"] and image["image"]["fate"] == "hidden"
        ]
        units = sent["tokens"] + sent["read"] * (READ - 1) + sent["written"] * (WRITE - 1)
        recall = (bool(missed) * sent["tokens"] * READ + sum(missed) * WRITE) / units
        figures = [sent["dollars"] * (1 + recall), plain["dollars"], *map(work, (sent, plain))]
        figures += [sum(idle), len(idle), len(missed), len(turn["needs"])]
        sums = [total + figure for total, figure in zip(sums, figures, strict=True)]
    return sums


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", default="claude-sonnet-5")
    parser.add_argument("--recall", default="images")
    parser.add_argument("--table", type=int, default=0, help="open each chat with a table of so many rows")
    options = parser.parse_args()
    warnings.simplefilter("ignore", tersec.CompileWarning)
    chats = [json.loads(line)["turns"] for line in options.file.read_text().splitlines()]
    ways: list[tuple[str, bool, dict[str, Any]]] = [("cost", False, {"without": ["picture"]})]
    ways += [(target, is_perfect, {}) for target in ("cost", "quality", "speed") for is_perfect in (False, True)]
    print("target   scores     bill  worst    work  idle shown  needed hidden")
    for target, is_perfect, settings in ways:
        runs = [replay(turns, is_perfect, options, target=target, **settings) for turns in chats]
        sums = [sum(column) for column in zip(*runs, strict=True)]
        bill, time, idle, missed = (part / max(whole, 1e-9) for part, whole in zip(sums[::2], sums[1::2], strict=True))
        name, worst = (
            "no hiding" if settings else "perfect" if is_perfect else "default",
            max(a / b for a, b, *_ in runs),
        )
        print(f"{target:8} {name:9} {bill:5.3f} {worst:6.3f} {time:7.2f} {idle:11.2f} {missed:14.2f}")


if __name__ == "__main__":
    main()
