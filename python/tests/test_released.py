"""What the release's manual shows of the Python package, and the states that it saved.

A failure here breaks someone's program. So change the code, or else give the upgrade step in the changelog.
"""

import json
from pathlib import Path

import pytest
import tersec

FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures" / "released"
HELLO = {"model": "gpt-5.4", "messages": [{"role": "user", "content": "Hello"}]}

NAMES = """CompileWarning Compiler Context Error MemoryStore RedisStore SqliteStore Transport UnsupportedError compile
    totals wrap"""

FORMATS = ["anthropic", "openai-chat", "openai-responses", "gemini"]
SETTINGS = {
    "target": ["cost", "quality", "speed", "none", "cost=2,speed=1"],
    "model": ["gpt-5.4"],
    "format": FORMATS,
    "to": FORMATS,
    "lossy": [True, False],
    "past": ["replay", "adopt"],
    "horizon": [1, 50],
    "budget": [100_000],
    "overflow": ["drop-reasoning", "provider-clears"],
    "lifetime": ["short", "long"],
    "recall": ["auto", "images", "on", "off"],
    "pin_tools": [["mcp__*"]],
    "pin_paths": [["*.sql"]],
    "without": [["terse", "data", "gutter", "prefix", "terminal", "repeats", "stub", "fold", "picture"]],
    "threshold": [True, False],
    "downscale": [512],
    "catalogue": [(FIXTURES / "catalogue.toml").read_text("utf-8")],
    "rules": [(FIXTURES / "syntax.rules").read_text("utf-8")],
    "bundles": [{"look": ["read", "fetch"]}],
    "scorers": [
        {"models": "no-such-folder"},
        {"sidecar": "http://127.0.0.1/v1", "sidecar_model": "small", "sidecar_api": "openai", "judge": True},
    ],
}


def fixture(state, name):
    return (FIXTURES / "states" / state / f"{name}.json").read_text("utf-8")


def test_every_name_is_exported():
    assert [name for name in NAMES.split() if name not in tersec.__all__ or not hasattr(tersec, name)] == []


@pytest.mark.parametrize("keyword", SETTINGS)
def test_a_setting_takes_its_values(keyword):
    for value in SETTINGS[keyword]:
        assert isinstance(tersec.Compiler(**{keyword: value}).conversation(), tersec.Conversation)


def test_errors_are_subclasses_of_one():
    for refused in (
        lambda: tersec.Compiler(no_such_setting=1),
        lambda: tersec.Compiler().conversation("{}"),
        lambda: tersec.compile("{"),
        lambda: tersec.compile(HELLO, budget=1),
    ):
        with pytest.raises(tersec.Error):
            refused()


def test_a_compiled_request_has_its_keywords_and_a_report_that_draws_itself():
    compiled = tersec.Compiler().conversation().compile(HELLO)
    assert compiled.request == HELLO and "<" in compiled.report._repr_html_()


def test_a_state_goes_on_to_the_bytes_that_were_sent():
    conversation = tersec.Compiler(target="speed", horizon=50).conversation(fixture("recalls-chat", "state"))
    assert conversation.compile(fixture("recalls-chat", "request")).body == fixture("recalls-chat", "sent")
    for id, original in json.loads(fixture("recalls-chat", "originals")).items():
        function = {"name": "tersec_recall", "arguments": json.dumps({"id": id})}
        assert conversation.recall({"id": "r", "type": "function", "function": function})[0]["content"] == original
