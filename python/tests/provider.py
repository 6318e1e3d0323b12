"""A scripted provider on loopback. It refuses what a real one would: bad pairing, markers or signatures."""

import base64
import gzip
import hashlib
import json
import re
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from converse import check_converse, converse

AWS_KEYS = ("dummy-id", "dummy-secret")
# The signature of reasoning that must come back unchanged, after any history.
UNBOUND = "c2lnbmVkIGJ5IHRoZSBwcm92aWRlcg"


def unmarked(value):
    if isinstance(value, dict):
        marks = ("cache_control", "prompt_cache_breakpoint")
        value = {key: unmarked(item) for key, item in value.items() if key not in marks and item is not None}
        for key in ("content", "output"):
            if isinstance(value.get(key), str):
                value[key] = [{"type": "text", "text": value[key]}]
        if value.get("type") == "input_text":
            value["type"] = "text"
    return [unmarked(item) for item in value] if isinstance(value, list) else value


def history(body):
    return unmarked(body.get("messages") or body.get("input") or body["contents"])


def extends(later, earlier):
    return history(later)[: len(history(earlier))] == history(earlier)


def signature(body, messages):
    ahead = unmarked([body.get("system"), body.get("tools"), messages])
    return hashlib.sha256(json.dumps(ahead, sort_keys=True).encode()).hexdigest()


def check_anthropic(body):
    marks = re.findall(
        r'"cache_control": \{([^}]*)\}', json.dumps([body.get(k) for k in ("tools", "system", "messages")])
    )
    assert len(marks) + ("cache_control" in body) <= 4, "too many markers"
    assert sorted(marks, key=lambda mark: "1h" not in mark) == marks, "a long marker after a short one"
    messages, calls = history(body), []
    for index, message in enumerate(messages):
        blocks = message["content"]
        results = [block.get("tool_use_id") for block in blocks[: len(calls)]]
        assert sorted(results, key=str) == sorted(calls), f"messages.{index}: calls without results"
        assert all(block["type"] != "tool_result" for block in blocks[len(calls) :]), "an orphan result"
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            if block["type"] == "thinking" and block["signature"] not in (UNBOUND, signature(body, messages[:index])):
                raise AssertionError(f"messages.{index}.content.0: The block is bound to a different conversation")
    assert not calls, "calls without results"


def check_openai(body):
    waiting, items = set(), history(body)
    for index, item in enumerate(items):
        if answered := item.get("tool_call_id") or (item.get("type", "").endswith("_output") and item["call_id"]):
            assert answered in waiting, "an orphan result"
            waiting.remove(answered)
        else:
            assert not waiting or "type" in item, "calls without results"
            waiting |= {call["id"] for call in item.get("tool_calls") or []} | ({item.get("call_id")} - {None})
        if item.get("type") == "reasoning":
            assert item["encrypted_content"] in (UNBOUND, reasoning_seal(items[:index])), (
                "reasoning after a changed history"
            )
    assert not waiting, "calls without results"


def reasoning_seal(items):
    """Covers what the caller and its tools said. Callers respell the model's own items."""
    said = [
        item.get("output") or item.get("content") for item in items if item.get("role") == "user" or "output" in item
    ]
    return signature({}, said)


def check_gemini(body):
    calls = []
    for content in body["contents"]:
        results = [part["functionResponse"]["name"] for part in content["parts"] if "functionResponse" in part]
        parts = [part for part in content["parts"] if "functionCall" in part]
        assert not parts or calls or parts[0].get("thoughtSignature"), "a call without its signature"
        assert content["role"] == "model" or results == calls, "results that do not match the calls"
        calls = [*calls, *(part["functionCall"]["name"] for part in parts)] if content["role"] == "model" else []
    assert not calls, "calls without results"


def check_aws(handler, data):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    given = re.search(r"/([\w-]+)/bedrock/.*SignedHeaders=(.*), Signature=(.*)", handler.headers["authorization"])
    headers = {name: handler.headers[name] for name in given[2].split(";")}
    request = AWSRequest("POST", handler.server.url + handler.path, headers, data=data)
    request.context["timestamp"] = handler.headers["x-amz-date"]
    signer = SigV4Auth(Credentials(*AWS_KEYS), "bedrock", given[1])
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert signer.signature(text, request) == given[3], "the signature does not match"


def anthropic(body, text, calls, thinks):
    seal = UNBOUND if thinks == "unbound" else signature(body, history(body))
    thinking = {"type": "thinking", "thinking": "", "signature": seal}
    uses = [{"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in calls]
    content = [thinking] * bool(thinks) + [{"type": "text", "text": text}] + uses
    usage = {"input_tokens": len(json.dumps(body)) // 3, "cache_creation_input_tokens": 1, "output_tokens": 10}
    stop = "tool_use" if calls else "end_turn"
    reply = {
        "id": f"msg_{text}",
        "type": "message",
        "role": "assistant",
        "model": body.get("model", "m"),
        "usage": usage,
    }
    events = [{"type": "message_start", "message": {**reply, "content": []}}]
    for index, block in enumerate(content):
        start, delta = {
            "thinking": ({"signature": ""}, {"type": "signature_delta", "signature": block.get("signature")}),
            "text": ({"text": ""}, {"type": "text_delta", "text": text}),
            "tool_use": ({"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block.get("input"))}),
        }[block["type"]]
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | start},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    events += [{"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}}]
    return {**reply, "content": content, "stop_reason": stop}, [*events, {"type": "message_stop"}]


def chat(body, text, calls, _thinks):
    calls = [{"id": id, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}} for id, n, a in calls]
    size = len(json.dumps(body)) // 4
    usage = {"prompt_tokens": size, "completion_tokens": 10, "total_tokens": size + 10}
    head, stop = {"id": "c", "created": 1, "model": body["model"]}, "tool_calls" if calls else "stop"
    deltas = [{"role": "assistant", "content": text}]
    deltas += [{"tool_calls": [{**call, "index": index}]} for index, call in enumerate(calls)]
    choices = [[{"index": 0, "delta": delta}] for delta in deltas]
    choices += [[{"index": 0, "delta": {}, "finish_reason": stop}], []]
    events = [{**head, "object": "chat.completion.chunk", "choices": one} for one in choices]
    events[-1]["usage"] = usage
    choice = {"index": 0, "message": {"role": "assistant", "content": text, "tool_calls": calls or None}}
    return {**head, "object": "chat.completion", "choices": [{**choice, "finish_reason": stop}], "usage": usage}, events


def responses(body, text, calls, thinks):
    number, part = re.sub(r"\W", "", text), {"type": "output_text", "text": text, "annotations": []}
    seal = UNBOUND if thinks == "unbound" else reasoning_seal(history(body))
    output = [{"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": seal}] * bool(thinks)
    output += [
        {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": [part]}
    ]
    for id, name, arguments in calls:
        custom = {"type": "custom_tool_call", "input": arguments}
        kind = custom if isinstance(arguments, str) else {"type": "function_call", "arguments": json.dumps(arguments)}
        output.append({"id": f"fc_{id}", "call_id": id, "name": name, **kind})
    size = len(json.dumps(body)) // 4
    usage = {"input_tokens": size, "output_tokens": 10, "total_tokens": size + 10}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    reply = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "status": "completed",
    }
    events = [{"type": "response.created", "response": {**reply, "output": [], "usage": None}}]
    for index, item in enumerate(output):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        begun = {**item, "content": []} if item["type"] == "message" else item
        events += [{"type": "response.output_item.added", "output_index": index, "item": begun}]
        if item["type"] == "message":
            events += [{"type": "response.content_part.added", **place, "part": {**part, "text": ""}}]
            events += [{"type": "response.output_text.delta", **place, "delta": text, "logprobs": []}]
        events += [{"type": "response.output_item.done", "output_index": index, "item": item}]
    reply |= {"output": output, "usage": usage}
    events += [{"type": "response.completed", "response": reply}]
    return reply, [{**event, "sequence_number": number} for number, event in enumerate(events)]


def gemini(body, text, calls, _thinks):
    def chunk(parts, **ending):
        size = len(json.dumps(body)) // 4
        usage = {"promptTokenCount": size, "candidatesTokenCount": 10, "totalTokenCount": size + 10}
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **ending}], "usageMetadata": usage}

    parts = [{"functionCall": {"name": name, "args": arguments}} for _, name, arguments in calls]
    for part in parts[:1]:
        part["thoughtSignature"] = base64.b64encode(b"\xfb\xff" + text.encode()).decode()
    events = [chunk([{"text": text}]), chunk(parts or [{"text": ""}], finishReason="STOP")]
    return chunk([{"text": text}, *parts], finishReason="STOP"), events


def wrapped_frame(event):
    """An event of another API, as Bedrock streams it."""
    return frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})


def frame(kind, event):
    names = {b":event-type": kind.encode(), b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in names.items())
    payload = json.dumps({**event, "p": "abc"}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    whole = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return whole + struct.pack(">I", zlib.crc32(whole))


def line(event):
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


APIS = [
    (r"/converse", check_converse, converse),
    (r"/chat/completions", check_openai, chat),
    (r"/responses", check_openai, responses),
    (r"[gG]enerateContent", check_gemini, gemini),
    (r"/messages|/invoke|[rR]awPredict", check_anthropic, anthropic),
]


class Provider(ThreadingHTTPServer):
    """Replies with the next entry of `script`: the tools to call, where `recall` asks for the first hidden thing."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.bodies, self.refusals, self.thinks, self.compresses = [], [], [], False, False
        self.may_end_stream = threading.Event()
        self.may_end_stream.set()
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def calls(self, body):
        for rank, name in enumerate(self.script.pop(0) if self.script else []):
            id = f"call_{len(self.bodies)}_{rank}"
            hidden = re.findall(r"recall (f\d+\.\d+)", json.dumps(body)) or ["f0.0"]
            yield (id, "tersec_recall", {"id": hidden[0]}) if name == "recall" else (id, name, {"n": len(self.bodies)})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.reply(self.rfile.read(int(self.headers["content-length"])))

    def reply(self, data):
        body = json.loads(data)
        check, write = next((check, write) for route, check, write in APIS if re.search(route, self.path))
        try:
            if self.headers.get("authorization", "").startswith("AWS4"):
                check_aws(self, data)
            check(body)
        except AssertionError as fault:
            self.server.refusals.append(str(fault))
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": str(fault)}}
            return self.answer(400, "application/json", json.dumps(error).encode())
        self.server.bodies.append(body)
        text = f"Reply {len(self.server.bodies)}."
        reply, events = write(body, text, list(self.server.calls(body)), self.server.thinks)
        if "response-stream" in self.path:
            return self.answer(200, "application/vnd.amazon.eventstream", b"".join(map(wrapped_frame, events)))
        if "converse-stream" in self.path:
            return self.answer(200, "application/vnd.amazon.eventstream", b"".join(frame(*it) for it in events))
        if not body.get("stream") and "alt=sse" not in self.path:
            data, encoding = json.dumps(reply).encode(), {"content-encoding": "gzip"} if self.server.compresses else {}
            return self.answer(200, "application/json", gzip.compress(data) if encoding else data, encoding)
        lines = [*map(line, events), *["data: [DONE]\n\n"] * (write is chat)]
        self.answer(200, "text/event-stream", "".join(lines[:-2]).encode())
        assert self.server.may_end_stream.wait(10)
        self.wfile.write("".join(lines[-2:]).encode())

    def answer(self, status, kind, data, headers=None):
        self.send_response(status)
        for name, value in {"content-type": kind, "request-id": "r1", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
