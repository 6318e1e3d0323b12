"""Bedrock's Converse for the scripted provider. Requests and replies are held to botocore's model of the service."""

import hashlib
import json
import re

import botocore.session
from botocore.validate import ParamValidator

SERVICE = botocore.session.get_session().get_service_model("bedrock-runtime")


def check_shape(value, name):
    report = ParamValidator().validate(value, SERVICE.shape_for(name))
    assert not report.has_errors(), report.generate_report()


def unmarked(value):
    if isinstance(value, list):
        return [unmarked(item) for item in value if not (isinstance(item, dict) and "cachePoint" in item)]
    return {key: unmarked(item) for key, item in value.items()} if isinstance(value, dict) else value


def signature(body, messages):
    ahead = unmarked([body.get("system"), body.get("toolConfig", {}).get("tools"), messages])
    return hashlib.sha256(json.dumps(ahead, sort_keys=True).encode()).hexdigest()


def check_converse(body):
    check_shape({**body, "modelId": "any"}, "ConverseRequest")
    ordered = json.dumps([body.get(key) for key in ("toolConfig", "system", "messages")])
    marks = re.findall(r'"cachePoint": \{([^}]*)\}', ordered)
    assert len(marks) <= 4, "too many cache points"
    assert sorted(marks, key=lambda mark: "1h" not in mark) == marks, "a long cache point after a short one"
    messages, calls = unmarked(body["messages"]), []
    for index, message in enumerate(messages):
        assert message["role"] == ("user", "assistant")[index % 2], "the roles must alternate"
        blocks = message["content"]
        results = [block["toolResult"]["toolUseId"] for block in blocks if "toolResult" in block]
        assert sorted(results) == sorted(calls), f"messages.{index}: calls and results do not match"
        calls = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
        for block in blocks:
            if reasoning := block.get("reasoningContent"):
                is_bound = reasoning["reasoningText"]["signature"] == signature(body, messages[:index])
                assert is_bound, f"messages.{index}.content.0: The block is bound to a different conversation"
    assert not calls, "calls without results"


def converse(body, text, calls, thinks):
    """A reply, and its events with the type of each."""
    seal = signature(body, body["messages"])
    blocks = []
    if thinks:
        deltas = [{"reasoningContent": piece} for piece in ({"text": "Hm"}, {"text": "m."}, {"signature": seal})]
        blocks += [({"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": seal}}}, None, deltas)]
    blocks += [({"text": text}, None, [{"text": text[:3]}, {"text": text[3:]}])]
    for id, name, arguments in calls:
        start, written = {"toolUseId": id, "name": name}, json.dumps(arguments)
        deltas = [{"toolUse": {"input": piece}} for piece in (written[:4], written[4:])]
        blocks += [({"toolUse": {**start, "input": arguments}}, {"toolUse": start}, deltas)]
    events = [("messageStart", {"role": "assistant"})]
    for index, (_, start, deltas) in enumerate(blocks):
        place = {"contentBlockIndex": index}
        events += [("contentBlockStart", {**place, "start": start})] * bool(start)
        events += [*(("contentBlockDelta", {**place, "delta": delta}) for delta in deltas), ("contentBlockStop", place)]
    size = len(json.dumps(body)) // 3
    usage = {"inputTokens": size, "outputTokens": 10, "totalTokens": size + 11, "cacheWriteInputTokens": 1}
    metadata, stop = {"usage": usage, "metrics": {"latencyMs": 1}}, {"stopReason": "tool_use" if calls else "end_turn"}
    events += [("messageStop", stop), ("metadata", metadata)]
    reply = {"output": {"message": {"role": "assistant", "content": [it[0] for it in blocks]}}, **stop, **metadata}
    check_shape(reply, "ConverseResponse")
    for kind, event in events:
        check_shape({kind: event}, "ConverseStreamOutput")
    return reply, events
