"""A context through wrapped clients, and the example that is built on that."""

import asyncio
import base64
import copy
import dataclasses
import datetime
import json
import pickle
import runpy
import subprocess
import sys
from decimal import Decimal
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


def sdk_for(api, provider, is_async=False):
    if api == "gemini":
        return genai.Client(api_key="k", http_options={"base_url": provider.url})
    return client(api, provider.url, is_async)


def charts(model):
    context = tersec.Context(model).system("You read charts.")
    for shade in range(6):
        context.image(png(shade), description=f"Chart {shade}", score=0).user("Note this.").assistant("Noted.")
    return context.user("Write a haiku.")


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("api", MODELS)
def test_a_context_is_sent_has_a_recall_answered_and_takes_the_reply(provider, api, is_async):
    wrapped, context = tersec.wrap(sdk_for(api, provider, is_async), target="quality"), charts(MODELS[api])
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


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("api", MODELS)
def test_a_context_streams_and_appends_the_reply_with_its_reasoning_and_calls(provider, api, is_async):
    wrapped = tersec.wrap(sdk_for(api, provider, is_async))
    context = tersec.Context(MODELS[api]).tool("fetch", "Fetches.", {"type": "object"}).user("Go.")
    options = {"stream": True, **({"format": "openai-responses"} if api == "responses" else {})}
    provider.thinks, provider.script = "unbound", [["recall"], ["fetch"], []]

    async def words():
        if not is_async:
            return list(context.send(wrapped, **options).text_stream)
        async with await context.asend(wrapped, **options) as stream:
            return [words async for words in stream.text_stream]

    async def chat():
        assert "".join(await words()) == context.answer == "Reply 1.Reply 2."
        [call] = context.calls
        assert (call.tool, call.arguments) == ("fetch", {"n": 2})
        context.result(call.id, "A page.")
        assert "".join(await words()) == context.answer == "Reply 3."

    asyncio.run(chat())
    assert not provider.refusals and extends(provider.bodies[2], provider.bodies[1])


def test_words_come_before_the_stream_ends_and_one_that_is_left_appends_nothing(provider):
    context = tersec.Context("claude-sonnet-5").user("Hello")
    provider.may_end_stream.clear()
    with context.send(tersec.wrap(sdk_for("anthropic", provider)), stream=True) as stream:
        assert next(event for event in stream if event.type == "content_block_delta").delta.text == "Reply 1."
    provider.may_end_stream.set()
    assert list(stream) == [] and context.answer is None


@pytest.mark.parametrize("api", ["anthropic", "gemini"])
def test_keywords_add_tools_and_replace_nothing(provider, api):
    wrapped = tersec.wrap(sdk_for(api, provider))
    context = tersec.Context(MODELS[api]).system("Be brief.").tool("fetch", "Fetches.", {"type": "object"}).user("Go.")
    with pytest.raises(tersec.InputError, match="add it to the context"):
        context.send(wrapped, **{"system" if api == "anthropic" else "system_instruction": "Be long."})
    tool = {"name": "look", "input_schema": {}} if api == "anthropic" else {"function_declarations": [{"name": "look"}]}
    context.send(wrapped, tools=[tool])
    assert all(name in json.dumps(provider.bodies[0]["tools"]) for name in ("fetch", "look"))
    with pytest.raises(tersec.InputError, match="already has the tool `look`"):
        context.tool("look", "Looks.", {"type": "object"}).user("Again.").send(wrapped, tools=[tool])


def test_data_takes_what_programs_hold_and_refuses_what_it_would_lose():
    def sent(context):
        [message] = tersec.compile(context, target="none").request["messages"]
        return json.loads(message["content"][0]["text"].partition("\n")[2])

    line = dataclasses.make_dataclass("Line", ["price", "ratio"])(Decimal("0.10"), float("nan"))
    day, new = datetime.date(2025, 3, 1), lambda: tersec.Context("claude-sonnet-5")
    assert sent(new().data("order", {day: [line], "file": EXAMPLE, "tags": {"b", "a"}})) == {
        "2025-03-01": [{"price": "0.10", "ratio": "NaN"}],
        "file": str(EXAMPLE),
        "tags": ["a", "b"],
    }
    assert sent(new().table("join", ["id", "id"], [(1, day)])) == [{"id": 1, "id_2": "2025-03-01"}]
    assert sent(new().table("named", ["a", "b"], [{"b": 2, "a": 1}])) == [{"a": 1, "b": 2}]
    loop = []
    loop.append(loop)
    for value in (object(), {1: "a", "1": "b"}, loop):
        with pytest.raises(tersec.InputError):
            new().data("value", value)
    with pytest.raises(tersec.InputError, match="row 0"):
        new().table("short", ["a", "b"], ["ab"])


def test_a_pass_works_under_wrap_and_one_that_fails_is_named(provider):
    def failures(result):
        assert (result.tool, result.arguments) == ("test", {"all": True})
        return tersec.Offer(result.text.splitlines()[-1], loses="passing tests", chance=0.001)

    log = "".join(f"test_{number} PASSED in {number * 7919 % 1000} ms\n" for number in range(300)) + "test_sum FAILED"
    context = tersec.Context("claude-sonnet-5").tool("test", "Tests.", {"type": "object"}).user("Go.")
    passes = {"failures": failures, "broken": lambda result: "text"}
    provider.script = [["recall"], []]
    wrapped = tersec.wrap(sdk_for("anthropic", provider), passes=passes, horizon=20)
    with pytest.warns(tersec.CompileWarning, match="`broken` failed.*not a tersec.Offer"):
        context.call("c", "test", {"all": True}).result("c", log).send(wrapped)
    first, second = map(json.dumps, provider.bodies)
    assert "test_sum FAILED" in first and "passing tests hidden" in first
    assert "test_299" not in first and "test_299" in second
