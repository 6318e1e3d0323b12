"""A context through wrapped clients, and the example that is built on that."""

import asyncio
import base64
import copy
import json
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import tersec
from agent import client
from google import genai
from langchain_anthropic import ChatAnthropic
from provider import extends

EXAMPLE = Path(__file__).parents[2] / "examples" / "research_chat.py"
png = runpy.run_path(str(EXAMPLE))["png"]
MODELS = {"anthropic": "claude-sonnet-5", "chat": "gpt-5.4", "responses": "gpt-5.4", "gemini": "gemini-2.5-flash"}


def charts(model):
    context = tersec.Context(model).system("You read charts.")
    for shade in range(6):
        context.image(png(shade), description=f"Chart {shade}", score=0).user("Note this.").assistant("Noted.")
    return context.user("Write a haiku.")


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("api", MODELS)
def test_a_context_is_sent_has_a_recall_answered_and_takes_the_reply(provider, api, is_async):
    sdk = (
        genai.Client(api_key="k", http_options={"base_url": provider.url})
        if api == "gemini"
        else client(api, provider.url, is_async)
    )
    wrapped, context = tersec.wrap(sdk, target="quality"), charts(MODELS[api])
    options = {"format": "openai-responses"} if api == "responses" else {}
    loop = asyncio.new_event_loop()
    provider.script = [["recall"], [], []]
    for _ in range(2):
        loop.run_until_complete(context.asend(wrapped, **options)) if is_async else context.send(wrapped, **options)
        assert context.answer.endswith(f"Reply {len(provider.bodies)}.")
        context.user("Another.")
    first = base64.b64encode(png(0)).decode()
    assert [first in json.dumps(body) for body in provider.bodies[:2]] == [False, True]
    assert all("tersec" not in body for body in provider.bodies)
    assert "call_1_0" in json.dumps(provider.bodies[2]) or api == "gemini"


def test_reasoning_stays_valid_beside_volatile_text_and_recalls(provider):
    model = tersec.wrap(ChatAnthropic(model="claude-opus-5-5", base_url=provider.url, api_key="k"))
    context = tersec.Context("claude-opus-5-5").tool("fetch", "Fetches.", {"type": "object"})
    provider.thinks, provider.script = True, [[], ["recall"], [], []]
    for turn in range(3):
        context.user("Go on.").system(f"Turn {turn}.", volatile=True).send(model)
    assert len(provider.bodies) == 4 and not provider.refusals
    assert all(map(extends, provider.bodies[1:], provider.bodies))


def test_in_shadow_the_plain_request_goes_out(provider):
    context = tersec.Context("claude-sonnet-5").user("Hello", terse=lambda: "Hi").system("It is noon.", volatile=True)
    context.send(tersec.wrap(client("anthropic", provider.url), shadow=True))
    [body] = provider.bodies
    assert "tersec" not in body and [it["content"][0]["text"] for it in body["messages"]] == ["Hello", "It is noon."]


def test_what_cannot_be_sent_is_an_error_and_changes_nothing(provider):
    context = tersec.Context("claude-sonnet-5").user("Hello")
    saved = context.save()
    for sdk, cure in [
        (client("anthropic", provider.url), "tersec.wrap"),
        (tersec.wrap(client("anthropic", provider.url, True)), "asend"),
    ]:
        with pytest.raises(tersec.UnsupportedError, match=cure):
            context.send(sdk)
    assert context.save() == saved and not provider.bodies


def test_a_context_is_copied_saved_and_inspected(tmp_path):
    context = charts("claude-sonnet-5")
    copies = [context.copy(), copy.copy(context), copy.deepcopy(context), pickle.loads(pickle.dumps(context))]
    (tmp_path / "chat.json").write_text(saved := context.save())
    context.assistant("Later.")
    assert all(other.save() == saved for other in copies)
    command = [sys.executable, "-m", "tersec", "inspect", tmp_path / "chat.json", "--json"]
    image = json.loads(subprocess.check_output(command))["fragments"][1]["image"]
    assert (image["description"], image["scorer"]) == ("Chart 0", "caller")


def test_the_example_prints_each_turn_and_three_bills():
    lines = subprocess.check_output([sys.executable, EXAMPLE], text=True).splitlines()
    cost, quality, _ = (float(line.split()[2]) for line in lines[36:])
    assert cost < 0.9 and quality <= 1.15 and any("shown again" in line for line in lines)


def test_a_closure_that_fails_in_a_copy_leaves_the_original_alone():
    context = tersec.Context("gpt-5.4").user(verbose=lambda: "Hello")
    with pytest.raises(ZeroDivisionError):
        tersec.compile(context.copy().user(verbose=lambda: 1 / 0))
    assert "Hello" in tersec.compile(context).body
