import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tersec

ROOT = Path(__file__).parents[2]
REQUEST = json.loads((ROOT / "examples/coding.json").read_text())


def test_a_saved_conversation_goes_on_as_a_live_one():
    compiler = tersec.Compiler(target="speed")
    live = compiler.conversation()
    live.compile({**REQUEST, "messages": REQUEST["messages"][:5]})
    restored = compiler.conversation(live.save())
    assert restored.compile(REQUEST).request == live.compile(REQUEST).request != REQUEST


def test_closures_run_once_and_their_exceptions_reach_the_caller():
    runs = []
    context = (
        tersec.Context("gpt-5.4").system("Be exact. " * 50, terse=lambda: runs.append(1) or "Be exact.").user("Hi")
    )
    assert [tersec.compile(context).request["messages"][0]["content"] for _ in range(2)] == ["Be exact."] * 2
    assert runs == [1]
    with pytest.raises(ZeroDivisionError):
        tersec.compile(tersec.Context("gpt-5.4").user(verbose=lambda: str(1 / 0)))


def test_errors_have_classes_and_places():
    with pytest.raises(tersec.InputError) as refusal:
        tersec.compile({"model": "gpt-5.4", "messages": [{"role": "tool", "tool_call_id": "x", "content": "?"}]})
    assert refusal.value.place == "$.messages[0].content"
    with pytest.raises(tersec.BudgetError):
        tersec.compile(REQUEST, budget=10)
    with pytest.raises(tersec.SettingsError, match="line 1"):
        tersec.Compiler(rules="drop()")
    with pytest.raises(tersec.StateError):
        tersec.Compiler().conversation("{}")


def test_a_report_prints_and_draws_with_content_as_text():
    context = tersec.Context("gpt-5.4").call("1", "<b>", {}).result("1", json.dumps([{"a": 1, "b": 2}] * 30))
    report = tersec.compile(context).report
    assert "gpt-5.4, target cost" in str(report)
    assert "&lt;b&gt;" in report._repr_html_() and "<b>" not in report._repr_html_()


def test_the_package_carries_the_command():
    counted = subprocess.check_output([sys.executable, "-m", "tersec", "count", ROOT / "examples/coding.json"])
    assert int(counted) == tersec.Compiler().count(REQUEST)


def test_the_manuals_snippets_that_need_no_service_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    snippets = re.findall(
        r"```python\n(.*?)```",
        "".join((ROOT / f"docs/{page}.md").read_text() for page in ("python", "context")),
        re.DOTALL,
    )
    offline = [snippet for snippet in snippets if "wrap(" not in snippet]
    assert len(offline) >= 2
    for snippet in offline:
        subprocess.run([sys.executable, "-c", snippet], check=True)


def test_with_no_state_an_adopted_request_stays_as_its_reasoning_will_need_it():
    request = {**REQUEST, "model": "claude-opus-5-5"}
    kept = tersec.Compiler(past="adopt").conversation().compile(request)
    with pytest.warns(tersec.CompileWarning, match="state is kept"):
        once = tersec.compile(request, past="adopt")
    last = [compiled.request["messages"][-1]["content"][0]["content"] for compiled in (once, kept)]
    assert last[0] == request["messages"][-1]["content"][0]["content"] != last[1]


def test_the_typed_keywords_are_the_declared_settings():
    typed = {*tersec.Settings.__annotations__, *tersec._compiler.Scorers.__annotations__}
    assert typed == {*tersec._native.Compiler.keys(), "config", "passes"}


def test_keywords_win_over_the_environment_and_that_over_a_file(tmp_path, monkeypatch):
    def target(**settings):
        return tersec.compile({"model": "gpt-5.4", "messages": []}, **settings).report["target"]

    (tmp_path / "tersec.toml").write_text("target = 'speed'")
    assert target(config=tmp_path / "tersec.toml") == "speed"
    monkeypatch.setenv("TERSEC_CONFIG", str(tmp_path / "tersec.toml"))
    assert (target(), target(target="quality")) == ("speed", "quality")
    (tmp_path / "rules").write_text("keep()")
    monkeypatch.setenv("TERSEC_RULES", str(tmp_path / "rules"))
    with pytest.raises(tersec.SettingsError, match="rules: line 1"):
        target()
    with pytest.raises(tersec.SettingsError, match="did you mean `target`"):
        target(traget="cost")


def test_the_keywords_of_google_genai_are_not_taken_for_a_request_in_silence():
    with pytest.warns(tersec.CompileWarning, match="`config` is a keyword"):
        tersec.compile({"model": "gemini-2.5-pro", "contents": [], "config": {"tools": []}})
