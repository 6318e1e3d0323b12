"""The time that the dashboard takes to open in Chromium, on a team's ledger of 100,000 outcomes.

Usage: python benches/dashboard.py TERSEC
"""

import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

OUTCOMES = 100_000
VISITS = 5
# Outcomes 25 seconds apart, in sessions of `size`. A dozen people work on seven projects with two agents.
FILL = """
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :outcomes),
    made AS (SELECT n, n / :size AS session, printf('%016x', n / :size) AS id FROM numbers)
INSERT INTO outcomes (time, conversation, session, arm, mode, agent, project, person, model, miss,
    complete, recalls, input, read, output, estimated, dollars, recall_dollars, saved_dollars)
SELECT unixepoch() - 25 * (:outcomes - n), id, id, iif(session % 5, 'compiled', 'holdout'),
    iif(session % 5, 'compiled', 'holdout'), iif(session % 3, 'Claude Code', 'Codex'), 'project ' || (session % 7),
    'person ' || (session % 12), iif(session % 3, 'claude-opus-5-5', 'gpt-6.2-astra'), iif(n % 17, NULL, 'expired'),
    1, 0, 90000, 88000, 500, 0, 0.04, 0, 0.01
FROM made
"""


def seconds_to_open(tersec: str, session_size: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        subprocess.run([tersec, "stats", "--data", folder], check=True, stdout=subprocess.DEVNULL)
        with sqlite3.connect(Path(folder, "ledger.sqlite")) as ledger:
            ledger.execute(FILL, {"outcomes": OUTCOMES, "size": session_size})
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        command = [tersec, "serve", "--port", "0", "--data", folder]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as proxy:
            try:
                assert proxy.stderr
                url = re.findall(r"http://\S+/tersec/", proxy.stderr.readline())[0]
                times = []
                for _ in range(VISITS):
                    start = time.perf_counter()
                    page.goto(url)
                    times.append(time.perf_counter() - start)
                assert f"{OUTCOMES:,} requests" in page.inner_text("#total")
                return times
            finally:
                proxy.terminate()


def main() -> None:
    for session_size in (100, 1):
        times = seconds_to_open(sys.argv[1], session_size)
        print(f"{OUTCOMES // session_size:7} sessions: {statistics.median(times):.2f} s, at worst {max(times):.2f} s")


if __name__ == "__main__":
    main()
