"""Bedrock's Converse under boto3, through `wrap` and through the proxy."""

import json
from contextlib import closing

import boto3
import pytest
import tersec
from agent import SCHEMA, page
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import ClientError, EventStreamError
from converse import check_shape
from provider import AWS_KEYS
from proxy import Proxy

MODEL = "us.anthropic.claude-sonnet-5"
TOOLS = {"tools": [{"toolSpec": {"name": "fetch", "inputSchema": {"json": SCHEMA}}}]}
SHORTEN = 'shorten(tool="fetch", after=1)'
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108000000003a7e9b55"
    "0000000a49444154789c636000000002000148afa4710000000049454e44ae426082"
)


def bedrock(url, **options):
    keys = dict(zip(("aws_access_key_id", "aws_secret_access_key"), AWS_KEYS, strict=True))
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys, **options)


def ask(client, messages, stream):
    """The blocks of the reply, and its usage."""
    if not stream:
        reply = client.converse(modelId=MODEL, messages=messages, toolConfig=TOOLS)
        return reply["output"]["message"]["content"], reply["usage"]
    with closing(client.converse_stream(modelId=MODEL, messages=messages, toolConfig=TOOLS)["stream"]) as source:
        events = list(source)
    kinds = [next(iter(event)) for event in events]
    assert [kind for kind in kinds if "Block" not in kind] == ["messageStart", "messageStop", "metadata"]
    blocks = []
    for index in range(kinds.count("contentBlockStop")):
        own = [it for event in events for it in event.values() if it.get("contentBlockIndex") == index]
        deltas = [it["delta"] for it in own if "delta" in it]
        if "start" in own[0]:
            arguments = json.loads("".join(delta["toolUse"]["input"] for delta in deltas))
            blocks.append({"toolUse": {**own[0]["start"]["toolUse"], "input": arguments}})
        elif "reasoningContent" in deltas[0]:
            pieces = [delta["reasoningContent"] for delta in deltas]
            whole = {key: "".join(piece.get(key, "") for piece in pieces) for key in ("signature", "text")}
            blocks.append({"reasoningContent": {"reasoningText": whole}})
        else:
            blocks.append({"text": "".join(delta["text"] for delta in deltas)})
    return blocks, events[-1]["metadata"]["usage"]


def run_loop(client, stream):
    """The history at the end, and the output tokens of each turn."""
    messages, outputs = [{"role": "user", "content": [{"text": "Read the pages."}]}], []
    while True:
        blocks, usage = ask(client, messages, stream)
        outputs.append(usage["outputTokens"])
        ids = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
        messages.append({"role": "assistant", "content": blocks})
        if not ids:
            return messages, outputs
        results = [{"toolResult": {"toolUseId": id, "content": [{"json": {"page": page(id)}}]}} for id in ids]
        messages.append({"role": "user", "content": results})


def check_recalls(provider, client, stream):
    provider.script = [["fetch"], ["fetch"], ["recall"], ["fetch"], ["recall", "fetch"], []]
    messages, outputs = run_loop(client, stream)
    assert (outputs, provider.refusals) == ([10, 10, 20, 10, 10], [])
    assert "tersec_recall" not in repr(messages)
    assert json.dumps(provider.bodies[-1]["messages"]).count('"name": "tersec_recall"') == 2
    assert "cachePoint" in json.dumps(provider.bodies[-1]["messages"])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("thinks", [False, True])
def test_each_round_is_signed_and_reasoning_stays_valid(provider, stream, thinks):
    provider.thinks = thinks
    plain = bedrock(provider.url)
    client = tersec.wrap(tersec.wrap(plain), horizon=50, rules=SHORTEN, model="claude-opus-5-5" if thinks else None)
    check_recalls(provider, client, stream)
    assert tersec.totals(client).compiled == 5
    ask(plain, [{"role": "user", "content": [{"text": "Hi"}]}], stream)
    assert provider.bodies[-1]["toolConfig"] == TOOLS


@pytest.mark.parametrize("stream", [False, True])
def test_the_proxy_speaks_it(provider, tmp_path, stream):
    (tmp_path / "rules").write_text(SHORTEN)
    with Proxy(provider.url, tmp_path, "--horizon", "50", "--rules", tmp_path / "rules") as proxy:
        client = bedrock(proxy.url, config=Config(signature_version=UNSIGNED))
        provider.script = [["fetch"], ["fetch"], ["recall"], []]
        messages, outputs = run_loop(client, stream)
    assert (outputs, provider.refusals) == ([10, 10, 20], []) and "tersec_recall" not in repr(messages)


@pytest.mark.filterwarnings("ignore::tersec.CompileWarning")
@pytest.mark.parametrize(("stream", "error"), [(False, ClientError), (True, EventStreamError)])
def test_an_error_of_tersecs_is_one_that_boto3_reads(provider, stream, error):
    provider.script = [["fetch"], ["fetch"], *[["recall"]] * 3]
    with pytest.raises(error, match="tersec: "):
        run_loop(tersec.wrap(bedrock(provider.url), horizon=50, rules=SHORTEN, max_recalls=0), stream)


def test_claudes_own_format_is_compiled_too(provider):
    tools = [{"name": "fetch", "input_schema": SCHEMA}]
    body = json.dumps({"max_tokens": 9, "tools": tools, "messages": [{"role": "user", "content": "Hi"}]})
    response = tersec.wrap(bedrock(provider.url)).invoke_model(modelId=MODEL, body=body)
    assert json.loads(response["body"].read())["content"][0]["text"] == "Reply 1."
    assert len(provider.bodies[0]["tools"]) == 2


def test_a_request_compiled_by_hand_is_boto3s_arguments():
    image = {"image": {"format": "png", "source": {"bytes": PNG}}}
    messages = [{"role": "user", "content": [image, {"text": page("words", 400)}]}]
    request = tersec.compile({"modelId": MODEL, "messages": messages, "toolConfig": TOOLS}).request
    check_shape(request, "ConverseRequest")
    assert request["messages"][0]["content"][0] == image and "cachePoint" in request["messages"][0]["content"][-1]


def test_a_conversion_fits_the_service_model():
    request = {
        "model": "gpt-5.4",
        "max_tokens": 9,
        "temperature": 0.5,
        "tools": [{"type": "function", "function": {"name": "fetch", "description": "", "parameters": SCHEMA}}],
        "tool_choice": "required",
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": SCHEMA, "strict": False},
        },
        "messages": [{"role": "system", "content": "Be exact."}, {"role": "user", "content": "Hi"}],
    }
    converted = tersec.compile(request, to="bedrock-converse", target="none").request
    check_shape({**converted, "modelId": MODEL}, "ConverseRequest")
    back = tersec.compile(converted, to="openai-chat", model="gpt-5.4", target="none").request
    assert all(back[key] == request[key] for key in ("temperature", "tool_choice", "response_format"))


def test_another_service_is_refused():
    client = boto3.client("s3", "us-east-1", aws_access_key_id="dummy", aws_secret_access_key="dummy")
    with pytest.raises(tersec.UnsupportedError, match="bedrock-runtime"):
        tersec.wrap(client)
