"""The Python face of the first release.

A failure here breaks someone's program, so change the code and not the test.
"""

import inspect
import json
from pathlib import Path

import pytest
import tersec

FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures" / "released"
HELLO = {"model": "gpt-5.4", "messages": [{"role": "user", "content": "Hello"}]}

NAMES = """BudgetError Choice CompileWarning Compiled Compiler Context Conversation Error HelperError InputError
    LimitError MemoryStore RedisStore Report Settings SettingsError StateError Store UnsupportedError compile wrap"""

STORE = {
    "get": lambda self, key: ...,
    "put": lambda self, key, state: ...,
    "delete": lambda self, key: ...,
}
SIGNATURES = {
    "compile": lambda request, **settings: ...,
    "wrap": lambda client, *, store=None, max_recalls=4, shadow=False, on_report=None, **settings: ...,
    "Compiler": lambda **settings: ...,
    "Compiler.conversation": lambda self, state=None: ...,
    "Compiler.compile": lambda self, request: ...,
    "Compiler.count": lambda self, request: ...,
    "Compiler.choose_bundle": lambda self, request: ...,
    "Compiler.route": lambda self, request, models: ...,
    "Conversation.compile": lambda self, request, *, at=None, bundle=None: ...,
    "Conversation.fallback": lambda self, request: ...,
    "Conversation.is_recall": lambda self, tool: ...,
    "Conversation.recall": lambda self, call: ...,
    "Conversation.within_bundle": lambda self, tool: ...,
    "Conversation.observe": lambda self, response: ...,
    "Conversation.repair": lambda self, error: ...,
    "Conversation.take_records": lambda self: ...,
    "Conversation.save": lambda self: ...,
    "Choice": lambda chosen, record: ...,
    "Context": lambda model, *, max_tokens=None: ...,
    "Context.system": lambda self, text="", **notes: ...,
    "Context.user": lambda self, text="", **notes: ...,
    "Context.assistant": lambda self, text="", **notes: ...,
    "Context.example": lambda self, input, output, **notes: ...,
    "Context.data": lambda self, name, value, **notes: ...,
    "Context.table": lambda self, name, columns, rows, **notes: ...,
    "Context.document": lambda self, name, text, **notes: ...,
    "Context.tool": lambda self, name, description, schema: ...,
    "Context.call": lambda self, id, tool, arguments, **notes: ...,
    "Context.result": lambda self, id, text="", **notes: ...,
    "Context.image": lambda self, file, **notes: ...,
    "Error.__init__": lambda self, message, place=None: ...,
    "MemoryStore": lambda max_bytes=256 << 20: ...,
    "RedisStore": lambda client, *, prefix="tersec:", seconds=7 * 24 * 3600: ...,
    **{f"{store}.{name}": STORE[name] for store in ("Store", "MemoryStore", "RedisStore") for name in STORE},
}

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
    "recall": [True, False],
    "pin_tools": [["mcp__*"], ("a", "b")],
    "pin_paths": [["*.sql"]],
    "without": [["terse", "data", "gutter", "prefix", "terminal", "repeats", "stub", "picture"]],
    "threshold": [True, False],
    "downscale": [512],
    "catalogue": [(FIXTURES / "catalogue.toml").read_text("utf-8")],
    "rules": [(FIXTURES / "syntax.rules").read_text("utf-8")],
    "bundles": [{"look": ["read", "fetch"]}],
    "scorers": [
        {"models": "no-such-folder"},
        {"sidecar": "http://127.0.0.1/v1", "sidecar_model": "small", "sidecar_api": "openai", "judge": True},
        {"sidecar": "http://127.0.0.1/v1", "sidecar_model": "small", "sidecar_api": "anthropic"},
    ],
}
NOTES = {
    "verbose": lambda: "The long form.",
    "terse": lambda: "Short.",
    "chance": 0.1,
    "pinned": True,
    "volatile": True,
    "description": "A chart.",
    "score": 50.0,
}


def fixture(state, name):
    return (FIXTURES / "states" / state / f"{name}.json").read_text("utf-8")


def test_every_name_is_exported():
    assert [name for name in NAMES.split() if name not in tersec.__all__ or not hasattr(tersec, name)] == []


@pytest.mark.parametrize("path", SIGNATURES)
def test_a_signature_only_gains_optional_parameters(path):
    owner, _, name = path.rpartition(".")
    function = getattr(getattr(tersec, owner) if owner else tersec, name)
    released, current = (list(inspect.signature(it).parameters.values()) for it in (SIGNATURES[path], function))
    for position, old in enumerate(released):
        if old.kind == old.VAR_KEYWORD:
            assert current[-1].kind == old.VAR_KEYWORD
            continue
        new = {parameter.name: parameter for parameter in current}[old.name]
        if old.kind == old.POSITIONAL_OR_KEYWORD:
            assert (current.index(new), new.kind) == (position, old.kind)
        assert new.kind in (old.kind, old.POSITIONAL_OR_KEYWORD)
        assert old.default in (old.empty, new.default)
    added = [new for new in current if new.name not in [old.name for old in released]]
    assert all(new.default is not new.empty or new.kind in (new.VAR_POSITIONAL, new.VAR_KEYWORD) for new in added)


@pytest.mark.parametrize("keyword", SETTINGS)
def test_a_setting_is_declared_and_takes_its_values(keyword):
    assert keyword in tersec.Settings.__optional_keys__
    for value in [*SETTINGS[keyword], None]:
        assert isinstance(tersec.Compiler(**{keyword: value}).conversation(), tersec.Conversation)


@pytest.mark.parametrize("note", NOTES)
def test_a_note_is_declared_and_taken(note):
    assert note in inspect.getmodule(tersec.Context).Notes.__optional_keys__
    context = tersec.Context("gpt-5.4").system("Be exact.", **{note: NOTES[note]}).user("Hello")
    assert "Hello" in tersec.compile(context).body


def test_exceptions_keep_their_bases():
    bases = {
        tersec.Error: [Exception],
        tersec.InputError: [tersec.Error, ValueError],
        tersec.LimitError: [tersec.InputError],
        tersec.UnsupportedError: [tersec.Error],
        tersec.BudgetError: [tersec.Error],
        tersec.StateError: [tersec.Error],
        tersec.SettingsError: [tersec.Error, ValueError],
        tersec.HelperError: [tersec.Error],
        tersec.CompileWarning: [UserWarning],
    }
    assert [(kind, base) for kind in bases for base in bases[kind] if not issubclass(kind, base)] == []


def test_errors_keep_their_classes():
    with pytest.raises(tersec.SettingsError):
        tersec.Compiler(no_such_setting=1)
    with pytest.raises(tersec.StateError):
        tersec.Compiler().conversation("{}")
    with pytest.raises(tersec.InputError):
        tersec.compile("{")
    with pytest.raises(tersec.BudgetError) as refusal:
        tersec.compile(HELLO, budget=1)
    assert refusal.value.place == "$"


def test_results_keep_their_attributes():
    compiler = tersec.Compiler(bundles={"look": ["read"]})
    compiled = compiler.compile(HELLO)
    assert isinstance(compiled, tersec.Compiled) and compiled.request == json.loads(compiled.body) == HELLO
    assert isinstance(compiled.report, tersec.Report) and dict(compiled.report)["model"] == "gpt-5.4"
    assert "<" in compiled.report._repr_html_()
    choice = compiler.choose_bundle(HELLO)
    assert (choice.chosen, choice.record["check"]) == (None, "never_asked")


def test_a_state_goes_on_to_the_bytes_that_were_sent():
    conversation = tersec.Compiler(target="speed", horizon=50).conversation(fixture("recalls-chat", "state"))
    assert conversation.compile(fixture("recalls-chat", "request")).body == fixture("recalls-chat", "sent")
    for id, original in json.loads(fixture("recalls-chat", "originals")).items():
        function = {"name": "tersec_recall", "arguments": json.dumps({"id": id})}
        assert conversation.recall({"id": "r", "type": "function", "function": function})[0]["content"] == original
