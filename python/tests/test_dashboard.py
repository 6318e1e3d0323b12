"""The dashboard of a team's ledger, in headless Chromium."""

import itertools
import json
import random
import re
import sqlite3
import subprocess
import time
from collections import Counter

import httpx2
import pytest
from agent import Agent, client
from proxy import TERSEC, Proxy
from test_page import HOSTILE

OUTCOMES = 100_000
SAVING = 0.3
PEOPLE = ["ops", "qa", "web", "data", "key 3fa2c1"]
PROJECTS = ["shop", "billing-service", "docs", "a" * 64, HOSTILE]
AGENTS = [("Claude Code", "claude-opus-5-5"), ("Claude Code", "claude-opus-9"), ("Codex", "gpt-6.2-astra")]


def session(number, chance):
    """The rows of a session of the last four weeks, in which a fifth is held out."""
    agent, model = chance.choice(AGENTS)
    arm = "holdout" if chance.random() < 0.2 else "compiled"
    start = time.time() - (4000 if number == 0 else chance.uniform(4000, 28 * 86400))
    same = {"conversation": f"{number:016x}", "session": f"{number:016x}", "arm": arm, "agent": agent, "model": model}
    same |= {"person": chance.choices(PEOPLE, [5, 1, 3, 2, 1])[0], "guessed": model == "claude-opus-9"}
    same |= {
        "subscription": number % 10 == 9,
        "complete": 1,
        "estimated": 0,
        "input": 90_000,
        "read": 88_000,
        "output": 500,
    }
    project = chance.choices(PROJECTS, [8, 4, 2, 1, 1])[0]
    for turn in range(chance.randint(5, 120)):
        row = {
            **same,
            "time": int(start + 30 * turn),
            "mode": arm,
            "side_call": turn == 0,
            "project": project * bool(turn),
        }
        row |= {
            "dollars": 0.05,
            "saved_dollars": 0,
            "recalls": 0,
            "recall_dollars": 0,
            "miss": None,
            "dropped_reasoning": 0,
        }
        if arm == "compiled":
            row |= {"dollars": 0.05 * (1 - SAVING), "saved_dollars": 0.05 * SAVING}
            row |= {
                3: {"miss": "expired"},
                40: {"recalls": 1, "recall_dollars": 0.01},
                60: {"mode": "renewal", "saved_dollars": -row["dollars"]},
                80: {"miss": "rewritten", "dropped_reasoning": 9000},
            }.get(turn, {})
        yield row


def fill(folder, count):
    chance, numbers, rows = random.Random(1), itertools.count(), []
    while len(rows) < count:
        rows += session(next(numbers), chance)
    rows = rows[:count]
    subprocess.run([*TERSEC, "stats", "--data", folder], check=True, capture_output=True)
    with sqlite3.connect(folder / "ledger.sqlite") as ledger:
        insert = f"INSERT INTO outcomes ({', '.join(rows[0])}) VALUES ({', '.join(f':{name}' for name in rows[0])})"
        ledger.executemany(insert, rows)
    return rows


def mean_bill(rows, arm):
    own = [row for row in rows if row["arm"] == arm]
    return sum(row["dollars"] for row in own) / len({row["session"] for row in own})


def cells(page, section):
    return [row.locator("td").all_inner_texts() for row in page.locator(f"#{section} tr").all()[1:]]


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    return page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_team_leads_questions_are_answered_from_a_large_ledger(page, provider, tmp_path):
    rows = fill(tmp_path, OUTCOMES)
    paid = [row for row in rows if not row["subscription"]]
    spent = Counter()
    for row in paid:
        for name in ("all", row["person"], time.strftime("%Y-%m-%d", time.localtime(row["time"]))):
            spent[name] += row["dollars"]
    renewals = sum(row["mode"] == "renewal" for row in paid)
    page.set_default_timeout(120_000)

    with Proxy(provider.url, tmp_path) as proxy:
        page.goto(f"{proxy.url}/tersec/")
        summary = httpx2.get(page.locator("nav a", has_text="JSON").evaluate("it => it.href"), timeout=120).json()
        assert summary["today"]["dollars"] == pytest.approx(spent[summary["today"]["name"]])
        assert f"${spent['all']:.2f}\nspent on {len(paid) - renewals:,} requests" in page.inner_text("#total")
        assert cells(page, "people")[0][1] == f"*${spent['ops']:.2f}" and cells(page, "projects")[0][0] == "shop"
        # A side call names no project, and counts for its session's.
        assert sum(row["dollars"] for row in summary["by_project"]) == pytest.approx(spent["all"], rel=1e-4)
        assert [row[0] for row in cells(page, "models") if "guessed" in row[0]] == ["claude-opus-9 guessed price"]
        assert cells(page, "costs")[1][1] == f"{renewals:,}" and "pause" in page.inner_text("#misses")
        drops = sum(row["dropped_reasoning"] > 0 for row in paid)
        assert f"reasoning was left out {drops:,} times" in page.inner_text("#cautions")
        measured = summary["holdout"]["saving"]
        assert measured["share"] == pytest.approx(
            1 - mean_bill(paid, "compiled") / mean_bill(paid, "holdout"), abs=0.002
        )
        assert 0 < measured["low"] < measured["share"] < measured["high"]
        assert page.inner_text("#verdict b") == "Yes, as measured"
        assert f"{measured['low']:.1%} less to {measured['high']:.1%} less" in page.inner_text("#verdict")
        assert fits_a_phone(page)

        page.locator("#projects a", has_text="window.ran").click()
        assert page.inner_text(".filter b") == HOSTILE and len(cells(page, "projects")) == 1
        page.locator("#conversations a").first.click()
        detail = httpx2.get(f"{page.url}.json", timeout=120).json()
        own = [row for row in rows if row["session"] == detail["session"]["name"]]
        assert HOSTILE in page.inner_text("h1") and len(cells(page, "requests")) == len(own) and fits_a_phone(page)
        assert detail["session"]["seconds"] == 30 * (len(own) - 1)

        page.goto(f"{proxy.url}/tersec/?days=7")
        page.get_by_text("Subscriptions").click()
        assert "less usage" in page.inner_text("#total") and "$" not in page.inner_text("body")


def test_a_few_sessions_are_too_little_to_tell(page, provider, tmp_path):
    fill(tmp_path, 900)
    with Proxy(provider.url, tmp_path) as proxy:
        page.goto(f"{proxy.url}/tersec/")
        assert "too little to tell" in page.inner_text("#verdict") and "measured" not in page.inner_text("#verdict b")
    paid, subscribed = subprocess.check_output([*TERSEC, "stats", "--data", tmp_path], text=True).split("The last ")[1:]
    assert "too little to tell" in paid and "guess" in paid and "$" not in subscribed


@pytest.mark.parametrize("flags", [[], ["--shadow"]])
def test_a_recorded_session_opens_as_it_was_sent(page, provider, tmp_path, flags):
    (tmp_path / "rules").write_text('shorten(tool="fetch", after=1)')
    with Proxy(provider.url, tmp_path, "--record", "--rules", tmp_path / "rules", "--horizon=50", *flags) as proxy:
        provider.script = [["fetch"]] * 4
        agent = Agent("anthropic", client("anthropic", proxy.url))
        for _ in range(4):
            agent.step()
        proxy.stop()
    # What the settings would do today has no part in it.
    with Proxy(provider.url, tmp_path, "--target", "none") as proxy:
        page.goto(f"{proxy.url}/tersec/")
        listed = cells(page, "conversations")[0][1:3]
        page.locator("#conversations a").click()
        sent = httpx2.get(page.get_by_text("what the provider got").evaluate("it => it.href")).json()
        spent = float(re.search(r"\$([\d.]+)\s+spent", page.inner_text("#total"))[1])
        assert sent == provider.bodies[-1] and listed[0] == f"${spent:.2f}"
        notes = [text for text in page.locator(".piece pre").all_text_contents() if text.startswith("[tersec:")]
        assert bool(notes) != bool(flags) and all(json.dumps(note)[1:-1] in json.dumps(sent) for note in notes)
