"""Each line of the manual's table, under that library's own tool loop."""

import asyncio
import functools
import json
import re
from pathlib import Path

import agents
import anthropic
import boto3
import httpx
import httpx2
import litellm
import openai
import pydantic_ai
import pytest
import strands
import tersec
from agent import SCHEMA, Agent, page
from google import genai
from langchain_anthropic import ChatAnthropic
from langchain_aws import ChatBedrockConverse
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from litellm.llms.custom_httpx.http_handler import HTTPHandler
from provider import AWS_KEYS
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from strands.models import BedrockModel

pytestmark = pytest.mark.filterwarnings("error::tersec.CompileWarning")
MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text()
LINES = dict(re.findall(r"^\| (.+?) \| `(.*tersec\..*)` \|$", MANUAL, re.MULTILINE))
NAMES = {
    thing.__name__.rpartition(".")[2]: thing
    for thing in (agents, anthropic, boto3, functools, genai, httpx, httpx2, litellm, openai, tersec)
    + (BedrockModel, ChatAnthropic, ChatBedrockConverse, ChatOpenAI, HTTPHandler, OpenAIChatModel, OpenAIProvider)
}
TASK = "Read the pages."
FUNCTION = {"type": "function", "function": {"name": "fetch", "description": "Fetches.", "parameters": SCHEMA}}
fetched = []


def fetch(n: int) -> str:
    """Fetches a page."""
    fetched.append(n)
    return page(f"page {n}").replace("\n", " ")


def own_loop(api, client, stream):
    agent = Agent(api, client, stream=stream, result=fetch)
    while agent.step()[0]:
        pass
    return repr(agent.history)


def tool_runner(names, stream):
    return repr([message.get_final_message() if stream else message for message in names["runner"]])


def google(names, stream):
    request = {"model": "gemini-3.8-flash", "contents": TASK, "config": {"tools": [fetch]}}
    if stream:
        return repr(list(names["client"].models.generate_content_stream(**request)))
    return repr(names["client"].models.generate_content(**request))


def google_async(names, stream):
    async def run():
        request = {"model": "gemini-3.8-flash", "contents": TASK, "config": {"tools": [fetch]}}
        if stream:
            return [chunk async for chunk in await names["client"].aio.models.generate_content_stream(**request)]
        return await names["client"].aio.models.generate_content(**request)

    return repr(asyncio.run(run()))


def langchain(names, stream):
    model, messages, loop = names["model"].bind_tools([fetch]), [HumanMessage(TASK)], asyncio.new_event_loop()
    while True:
        if stream:
            reply = functools.reduce(lambda whole, chunk: whole + chunk, model.stream(messages))
        else:
            # Its sync and async clients are apart, and must share the conversation.
            reply = (
                model.invoke(messages) if len(messages) % 4 == 1 else loop.run_until_complete(model.ainvoke(messages))
            )
        messages += [reply, *(ToolMessage(fetch(**call["args"]), tool_call_id=call["id"]) for call in reply.tool_calls)]
        if not reply.tool_calls:
            return repr(messages)


def pydantic(names, stream):
    async def drain(_context, events):
        async for _ in events:
            pass

    agent = pydantic_ai.Agent(names["model"], tools=[fetch])
    return repr(asyncio.run(agent.run(TASK, event_stream_handler=drain if stream else None)).all_messages())


def agents_sdk(_names, stream):
    async def run():
        agent = agents.Agent(name="reader", model="gpt-5.4", tools=[agents.function_tool(fetch)])
        if not stream:
            return await agents.Runner.run(agent, TASK)
        result = agents.Runner.run_streamed(agent, TASK)
        async for _ in result.stream_events():
            pass
        return result

    return repr(asyncio.run(run()).to_input_list())


def lite(model, names, stream):
    messages = [{"role": "user", "content": TASK}]
    while True:
        reply = names["completion"](model=model, messages=messages, tools=[FUNCTION], stream=stream)
        message = (litellm.stream_chunk_builder(list(reply)) if stream else reply).choices[0].message
        messages.append(message.model_dump())
        for call in message.tool_calls or []:
            result = fetch(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        if not message.tool_calls:
            return repr(messages)


def boto(names, stream):
    return langchain(
        {"model": ChatBedrockConverse(model="claude-sonnet-5", provider="anthropic", client=names["client"])}, stream
    )


def strands_agent(names, stream):
    names["model"].update_config(streaming=stream)
    agent = strands.Agent(names["model"], tools=[strands.tool(fetch)], callback_handler=None)
    agent(TASK)
    return repr(agent.messages)


def sdk(api):
    return lambda names, stream: own_loop(api, names["client"], stream)


LOOPS = [
    ("`anthropic`", sdk("anthropic")),
    ("Its tool runner", tool_runner),
    ("Bedrock", sdk("anthropic")),
    ("Vertex AI", sdk("anthropic")),
    ("`openai`", sdk("chat")),
    ("`openai`", sdk("responses")),
    ("Azure", sdk("chat")),
    ("Azure", sdk("responses")),
    ("`google-genai`", google),
    ("`google-genai`", google_async),
    ("LangChain, OpenAI", langchain),
    ("LangChain, Anthropic", langchain),
    ("`boto3`", boto),
    ("LangChain, Bedrock", langchain),
    ("Strands", strands_agent),
    ("Pydantic AI", pydantic),
    ("OpenAI Agents SDK", agents_sdk),
    ("LiteLLM, OpenAI's API", functools.partial(lite, "openai/gpt-4.1")),
    ("LiteLLM, OpenAI's API", functools.partial(lite, "openai/gpt-5.4")),
    ("LiteLLM, other APIs", functools.partial(lite, "anthropic/claude-sonnet-5")),
    (
        "Any that takes an HTTP client",
        lambda names, stream: own_loop("chat", openai.OpenAI(http_client=names["http_client"]), stream),
    ),
]


@pytest.fixture
def environment(provider, monkeypatch, tmp_path):
    """Points every library at the provider, and has each result hidden once it has been read."""
    (tmp_path / "tersec.toml").write_text("horizon = 50\nrules = 'shorten(tool=\"fetch\", after=1)'")
    urls = "ANTHROPIC_BASE_URL ANTHROPIC_API_BASE ANTHROPIC_BEDROCK_BASE_URL ANTHROPIC_VERTEX_BASE_URL"
    urls += " AWS_ENDPOINT_URL AZURE_OPENAI_ENDPOINT GOOGLE_GEMINI_BASE_URL OPENAI_BASE_URL"
    variables = dict.fromkeys(urls.split(), provider.url)
    variables |= {f"{name}_API_KEY": "dummy" for name in ("ANTHROPIC", "AZURE_OPENAI", "GEMINI", "OPENAI")}
    variables |= dict(zip(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), AWS_KEYS, strict=True))
    variables |= {"AWS_REGION": "us-east-1", "AWS_DEFAULT_REGION": "us-east-1", "OPENAI_API_VERSION": "2026-01-01"}
    for name, value in (variables | {"TERSEC_CONFIG": str(tmp_path / "tersec.toml")}).items():
        monkeypatch.setenv(name, value)


def test_every_line_of_the_manual_is_run():
    assert set(LINES) == {name for name, _ in LOOPS}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("name", "loop"), LOOPS, ids=[name for name, _ in LOOPS])
def test_a_stack_is_compiled_and_has_its_recalls_answered(provider, environment, name, loop, stream):
    request = {"model": "claude-sonnet-5", "max_tokens": 16, "messages": [{"role": "user", "content": TASK}]}
    names = NAMES | {
        "request": {**request, "tools": [anthropic.beta_tool(fetch)], "stream": stream},
        "account": {"region": "us-east5", "project_id": "project", "access_token": "dummy"},
    }
    exec(LINES[name], names)  # noqa: S102
    fetched.clear()
    provider.script = [["fetch"], ["fetch"], ["recall"], ["fetch"], ["recall", "fetch"], []]
    seen = loop(names, stream)

    first_page = page("page 1").replace("\n", " ")
    assert [first_page in json.dumps(body) for body in provider.bodies[1:4]] == [True, False, True]
    assert len(re.findall(r'"id\\?": ?\\?"f\d', json.dumps(provider.bodies[5]))) == 2
    assert (fetched, provider.refusals) == ([1, 2, 4, 5], []) and "tersec_recall" not in seen
