"""The pages of `inspect`, `bench` and the proxy, in headless Chromium."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from agent import Agent, client
from playwright.sync_api import sync_playwright
from proxy import Proxy

EXAMPLES = Path(__file__).parents[2] / "examples"
HOSTILE = '</script><script>window.ran = 1</script><img src=x onerror="window.ran = 1"><!-- {{ 7 * 7 }}'


def tersec(*arguments):
    return subprocess.check_output([sys.executable, "-m", "tersec", *arguments], text=True)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        faults = []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on(
            "request",
            lambda request: (
                request.url.startswith(("file:", "data:", "http://127.0.0.1:")) or faults.append(request.url)
            ),
        )
        yield page
        assert faults == [] and page.evaluate("window.ran") is None


def test_the_page_shows_the_reports_figures_and_content_stays_text(page, tmp_path):
    request = json.loads((EXAMPLES / "coding.json").read_text())
    request["messages"][4]["content"][0]["content"] += "\n" + HOSTILE
    file, out = tmp_path / "<b>.json", tmp_path / "page.html"
    file.write_text(json.dumps(request))
    tersec("inspect", file, "--html", out)
    report = json.loads(tersec("inspect", file, "--at", "4", "--json"))

    page.goto(out.as_uri())
    page.locator("#request").fill("5")
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("#position") == "4 of 11" and "<b>.json" in page.inner_text("h1")
    assert page.inner_text("#story").startswith(
        f"{report['sent']['tokens']:,} tokens for ${report['sent']['dollars']:.4f}"
    )
    assert page.locator("#strip rect").count() == len(report["fragments"])

    page.keyboard.press("/")
    page.keyboard.type("window.ran")
    page.click("#fragments tbody tr")
    fragment = next(one for one in report["fragments"] if one["path"] == "$.messages[4]")
    assert page.inner_text("#reason") == fragment["reason"] and page.inner_text("#original").endswith(HOSTILE)
    assert f"{fragment['sent_tokens']:,} tokens" in page.inner_text("#detail")


def test_images_and_plots_are_drawn(page, tmp_path):
    tersec("inspect", EXAMPLES / "research.json", "--html", tmp_path / "images.html")
    page.goto((tmp_path / "images.html").as_uri())
    page.locator("#images button").first.click()
    assert page.locator("#images img").count() == 3 and "def score" in page.text_content("#detail details")

    tersec("bench", EXAMPLES, "--html", tmp_path / "bench.html")
    page.goto((tmp_path / "bench.html").as_uri())
    assert [page.locator(f"#{plot} circle").count() for plot in ("tradeoff", "conversations")] == [5, 8]


def test_the_dashboard_shows_savings_losses_and_a_recorded_conversation(page, provider, tmp_path):
    (tmp_path / "rules").write_text('shorten(tool="fetch", after=1)')
    with Proxy(provider.url, tmp_path, "--record", "--rules", tmp_path / "rules", "--horizon=50") as proxy:
        page.goto(f"{proxy.url}/tersec")
        assert "No request has come through" in page.inner_text("main")
        provider.script = [["recall"], [], *[["fetch"]] * 8]
        Agent("chat", client("chat", proxy.url), model=HOSTILE).step()
        saving = Agent("anthropic", client("anthropic", proxy.url), task=HOSTILE)
        for _ in range(8):
            saving.step()
        page.reload()

        total = json.loads(tersec("stats", "--json", "--data", tmp_path))["total"]
        assert page.locator("#total b").all_inner_texts()[:3] == [
            *(f"${total[name]:.4f}" for name in ("dollars", "saved_dollars")),
            "1",
        ]
        assert page.locator("#models tr", has=page.locator(".loss")).locator("td").first.inner_text() == HOSTILE
        assert "no longer had the entry" in page.inner_text("#misses") and page.locator("#days tr").count() == 2
        page.locator("#conversations a").first.click()
        assert HOSTILE[:30] in page.inner_text("main")
