"""The pages of `inspect`, `bench` and the proxy, in headless Chromium."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from agent import Agent, client
from playwright.sync_api import expect
from proxy import Proxy

EXAMPLES = Path(__file__).parents[2] / "examples"
HOSTILE = '</script><script>window.ran = 1</script><img src=x onerror="window.ran = 1"><!-- {{ 7 * 7 }}'


def tersec(*arguments):
    return subprocess.check_output([sys.executable, "-m", "tersec", *arguments], text=True)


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
    assert page.inner_text("#story").startswith(f"{report['sent']['tokens']:,} tokens for $")
    assert page.locator("#strip rect[data-id]").count() == len(report["fragments"])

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


@pytest.fixture
def inspector(page, tmp_path):
    tersec("inspect", EXAMPLES / "coding.json", "--html", tmp_path / "page.html", "--target", "speed")
    page.goto((tmp_path / "page.html").as_uri())
    return page


def test_cards_charts_and_rows_agree_with_bench(inspector):
    page, figures = inspector, json.loads(tersec("bench", EXAMPLES / "coding.json", "--json", "--target", "speed"))
    plain, speed = (f"${figures['policies'][index]['dollars']:.2f}" for index in (0, 2))
    assert page.inner_text("#saving") == figures["sentences"][0] and speed in page.inner_text("[aria-pressed=true]")
    assert page.locator("#money polyline title").all_text_contents() == [f"Ends at {plain}", f"Ends at {speed}"]
    *rows, total = (int(it.replace(",", "")) for it in page.locator("#fragments td:nth-child(4)").all_inner_texts())
    assert sum(rows) == total

    page.click("#whole summary")
    expect(page.locator("#prompt")).to_contain_text('"name":"tersec_recall"')
    page.locator("#events a").first.click()
    expect(page.locator("#story")).to_contain_text("on each later request")


def test_the_view_outlasts_a_reload_and_back_undoes_a_step(inspector):
    page = inspector
    page.locator("#request").fill("7")
    page.get_by_role("button", name="COST").click()
    assert page.evaluate("document.activeElement.textContent").startswith("COST")
    page.click("tr[data-id=f8]")
    page.keyboard.press("ArrowDown")
    assert page.evaluate("document.activeElement.dataset.id") == "f9"
    page.reload()
    assert page.inner_text("#position") == "7 of 11" and page.inner_text("#detail h2").startswith("f9")
    page.go_back()
    page.go_back()
    expect(page.locator("[aria-pressed=true]")).to_contain_text("SPEED")

    page.click("h1")
    page.keyboard.press("ArrowDown")
    page.wait_for_timeout(300)
    assert page.evaluate("scrollY") > 0


def test_search_finds_sent_text_and_the_file_of_a_result(inspector):
    page, request = inspector, json.loads((EXAMPLES / "coding.json").read_text())
    path = next(it["input"]["path"] for it in request["messages"][3]["content"] if it["type"] == "tool_use")
    page.fill("#search", path)
    assert page.inner_text("tr[data-id=f11] mark") == path
    page.fill("#search", "[tersec:")
    assert page.locator("#sent mark").count() > 0


def test_a_folded_result_shows_its_line_and_the_prompt_names_tools(inspector):
    page = inspector
    page.locator("#fragments tr", has_text="result").filter(has_text="fold").first.click()
    fragment = page.inner_text("#detail h2").split()[0]
    assert f"; recall {fragment}." in page.inner_text("#sent")
    page.click("#whole summary")
    expect(page.locator("#prompt h3", has_text="assistant call · ").first).to_be_visible()
    for place, decimals in [("#targets", 2), ("#money svg", 2), ("#events", 4)]:
        texts = page.locator(place).locator("b, text, td").all_text_contents()
        amounts = re.findall(r"\$[\d.]*\d", " ".join(texts))
        assert amounts and all(re.fullmatch(rf"\$(0|\d+\.\d{{{decimals}}})", it) for it in amounts)


def write_transcript(path):
    """Claude Code's, with much reasoning, and with a prompt of 60,000 tokens that only its usage shows."""
    messages, size = [{"role": "user", "content": "Begin."}], 0
    for turn in range(40):
        usage = {"input_tokens": 0, "cache_read_input_tokens": size, "output_tokens": 3000}
        usage["cache_creation_input_tokens"] = 3050 if turn else 60_000
        size += usage["cache_creation_input_tokens"]
        said, given = {"type": "text", "text": "Done."}, {"type": "text", "text": "Go on."}
        if turn % 2 == 0:
            said = {"type": "tool_use", "id": f"c{turn}", "name": "Bash", "input": {}}
            given = {"type": "tool_result", "tool_use_id": f"c{turn}", "content": "ok"}
        content = [{"type": "thinking", "thinking": "", "signature": f"{turn}"}, said]
        messages.append({"role": "assistant", "model": "claude-opus-5-5", "content": content, "usage": usage})
        messages.append({"role": "user", "content": [given]})
    path.write_text("".join(json.dumps({"type": it["role"], "message": it}) + "\n" for it in messages[:-1]))


def test_a_drop_shows_all_that_it_costs_and_the_strip_all_that_is_read(page, tmp_path):
    write_transcript(tmp_path / "log.jsonl")
    tersec("inspect", tmp_path / "log.jsonl", "--html", tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    page.locator("#events tr", has_text="reasoning dropped").locator("a").first.click()
    story = page.inner_text("#story")
    ours, plain, now, rethinking = (float(it) for it in re.findall(r"\$([\d.]*\d)", story)[:4])
    # The newest reasoning is dropped too, which is no part of the rewrite.
    assert rethinking > 0 and now == pytest.approx(ours - plain, abs=rethinking / 4)
    read, tokens = (int(it.replace(",", "")) for it in re.findall(r"[\d,]+", page.text_content("#strip text.loss")))
    cut = float(page.get_attribute("#strip line", "x1")) / page.locator("#strip").bounding_box()["width"]
    assert read > 59_000 and cut == pytest.approx(read / tokens, abs=0.02)


@pytest.mark.parametrize("width", [320, 1300])
def test_search_opens_the_best_match_in_sight(page, tmp_path, width):
    request = json.loads((EXAMPLES / "coding.json").read_text())
    request["model"] = "x" * 90
    request["messages"][0]["content"] = "Look at f14."
    request["messages"][4]["content"][0]["content"] += "\nmore" * 200 + "\na needle"
    (tmp_path / "log.json").write_text(json.dumps(request))
    tersec("inspect", tmp_path / "log.json", "--html", tmp_path / "page.html")
    page.set_viewport_size({"width": width, "height": 700})
    page.goto((tmp_path / "page.html").as_uri())
    assert "are a guess" in page.inner_text("#saving")
    page.fill("#search", "f14")
    assert page.inner_text("#detail h2").startswith("f14")
    page.fill("#search", "a needle")
    page.keyboard.press("Enter")
    expect(page.locator("#original mark")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_link_from_the_bench_page_keeps_its_target(page, tmp_path):
    targets = ["--target", "quality", "--target", "cost=2,speed=1"]
    tersec("bench", EXAMPLES / "coding.json", *targets, "--html", tmp_path / "bench.html")
    for link, target in [(0, "QUALITY"), (2, "your own mix")]:
        page.goto((tmp_path / "bench.html").as_uri())
        page.locator("#conversations a").nth(link).click()
        expect(page.locator("[aria-pressed=true]")).to_contain_text(target)


def test_the_page_of_a_long_conversation_holds_the_requests_around_one(page, tmp_path):
    messages = [{"role": role, "content": f"Turn {turn}."} for turn in range(420) for role in ("user", "assistant")]
    (tmp_path / "log.json").write_text(json.dumps({"model": "gpt-5.4", "messages": messages}))
    tersec("inspect", tmp_path / "log.json", "--at", "300", "--html", tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    assert page.inner_text("#position") == "300 of 420" and "Over 400 requests" in page.inner_text("#saving")
    assert page.locator("tr[data-id]").last.inner_text().endswith("Turn 299.")


def test_the_bench_page_sorts_by_keyboard_links_to_inspections_and_both_fit_a_phone(page, tmp_path):
    tersec("bench", EXAMPLES, "--html", tmp_path / "a bench#1.html")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "a bench#1.html").as_uri())
    assert page.locator("#tradeoff circle").count() == 5 and "Requests with a recall" in page.inner_text("#tradeoff")
    assert page.locator("#tradeoff svg").bounding_box()["height"] > 200
    links = page.locator("#conversations a.name")
    expect(links).to_have_text(["coding.json", "research.json"])
    page.get_by_role("button", name="Plain").press("Enter")
    expect(links).to_have_text(["research.json", "coding.json"])
    assert page.evaluate("[document.activeElement.textContent, document.documentElement.scrollWidth]") == ["Plain", 390]
    links.first.click()
    expect(page.locator("#story")).to_contain_text("tokens for")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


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
        spent, saved = (f"${total[name]:.2f}" for name in ("dollars", "saved_dollars"))
        assert page.locator("#total b").all_inner_texts() == [spent, spent, saved]
        assert page.locator("#models tr", has=page.locator(".loss")).locator("a").inner_text() == HOSTILE
        assert "cleared its cache early" in page.inner_text("#misses") and page.locator("#days tr").count() == 2
        page.locator("#conversations a").first.click()
        assert HOSTILE[:30] in page.inner_text("main")
        recorded = json.loads(tersec("bench", "--proxy", "--data", tmp_path, "--json"))["conversations"]
        plain = total["dollars"] + total["saved_dollars"]
        assert sum(it["billed"]["dollars"] for it in recorded) == pytest.approx(plain)
        assert sorted(it["outcomes"][0]["requests"] for it in recorded) == [1, 8]
