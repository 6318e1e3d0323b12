"""A research chat with six charts and twelve turns, under each target, against a stand-in provider on loopback.

    pip install . anthropic && python examples/research_chat.py

Each line of research_chat.txt is a question, the chart that comes with it, and the start of the one that it needs.
"""

import json
import re
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import anthropic
import tersec

LINES = Path(__file__).with_suffix(".txt").read_text().splitlines()
TURNS = [[cell.strip() for cell in line.split("|")] for line in LINES]
SAMPLES = [[plot, f"bed {plot % 9}", plot * 7 % 31] for plot in range(200)]


def chat(target: str, url: str) -> tersec.Totals:
    reports: list[tersec.Report] = []
    client = tersec.wrap(anthropic.Anthropic(base_url=url, api_key="none"), target=target, on_report=reports.append)
    context = tersec.Context("claude-sonnet-5")
    context.system("You help with a plant study. Name the chart behind each figure.", terse=lambda: "Help.", loses=0.1)
    context.table("samples", ["plot", "bed", "height"], SAMPLES)
    for number, (question, chart, _) in enumerate(TURNS, 1):
        if chart:
            context.image(png(number), description=chart)
        context.user(question).system(f"This is turn {number}.", volatile=True)
        reports.clear()
        context.send(client)
        fates = [fragment["image"]["fate"] for fragment in reports[0]["fragments"] if fragment["image"]]
        print(f"{target:8}{number:3}  {', '.join(fates)}{'; then a recall' * (len(reports) > 1)}")
    return tersec.totals(client)


def png(shade: int) -> bytes:
    """A blank picture of a chart's size."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head, rows = struct.pack(">IIBBBBB", 1200, 800, 8, 0, 0, 0, 0), (b"\0" + bytes([shade]) * 1200) * 800
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


class Provider(BaseHTTPRequestHandler):
    """Recalls the chart that the last question needs if it cannot see it. It reports no usage, so bills are estimates."""

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"])).decode()
        question, _, needed = next(turn for turn in reversed(TURNS) if turn[0] in request)
        note = re.search(rf"recall ((f\d+)\.\d+)\] {needed}", request) if needed else None
        block: dict[str, Any] = {"type": "text", "text": "An answer."}
        if note and f"image {note[2]} from earlier" not in request and "tool_result" not in request.split(question)[-1]:
            block = {"type": "tool_use", "id": f"c{len(request)}", "name": "tersec_recall", "input": {"id": note[1]}}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"type": "message", "role": "assistant", "content": [block]}).encode())

    def log_message(self, *_: Any) -> None:
        pass


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    bills = {target: chat(target, f"http://127.0.0.1:{server.server_port}") for target in ("cost", "quality", "speed")}
    for target, totals in bills.items():
        share = totals.dollars / (totals.dollars + totals.saved_dollars)
        print(f"{target:8} ${totals.dollars:.4f}, {share:.2f} of the plain bill; recalls: {totals.recalls}")
