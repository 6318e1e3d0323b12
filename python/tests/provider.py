"""A scripted provider on loopback. It refuses what a real one would: bad pairing, markers or signatures."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def unmarked(value):
    if isinstance(value, dict):
        value = {key: unmarked(item) for key, item in value.items() if key != "cache_control" and item is not None}
        if isinstance(value.get("content"), str):
            value["content"] = [{"type": "text", "text": value["content"]}]
    return [unmarked(item) for item in value] if isinstance(value, list) else value


def signature(body, messages):
    ahead = unmarked([body.get("tools"), messages])
    return hashlib.sha256(json.dumps(ahead, sort_keys=True).encode()).hexdigest()


def check_anthropic(body):
    assert json.dumps(body).count('"cache_control"') <= 4, "too many markers"
    messages, calls = unmarked(body["messages"]), []
    for index, message in enumerate(messages):
        blocks = message["content"]
        results = [block.get("tool_use_id") for block in blocks[: len(calls)]]
        assert sorted(results, key=str) == sorted(calls), f"messages.{index}: calls without results"
        assert all(block["type"] != "tool_result" for block in blocks[len(calls) :]), "an orphan result"
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            if block["type"] == "thinking" and block["signature"] != signature(body, messages[:index]):
                raise AssertionError(f"messages.{index}.content.0: The block is bound to a different conversation")
    assert not calls, "calls without results"


def check_openai(body):
    waiting = set()
    for item in body.get("messages") or body["input"]:
        if answered := item.get("tool_call_id") or (item.get("type") == "function_call_output" and item["call_id"]):
            assert answered in waiting, "an orphan result"
            waiting.remove(answered)
        else:
            assert not waiting or "type" in item, "calls without results"
            waiting |= {call["id"] for call in item.get("tool_calls") or []} | ({item.get("call_id")} - {None})
    assert not waiting, "calls without results"


def anthropic(body, text, calls, thinks):
    thinking = {"type": "thinking", "thinking": "", "signature": signature(body, unmarked(body["messages"]))}
    uses = [{"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in calls]
    content = [thinking] * thinks + [{"type": "text", "text": text}] + uses
    usage = {"input_tokens": len(json.dumps(body)) // 3, "cache_creation_input_tokens": 1, "output_tokens": 10}
    stop = "tool_use" if calls else "end_turn"
    reply = {"id": "m", "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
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
    usage = {"prompt_tokens": len(json.dumps(body)) // 4, "completion_tokens": 10, "total_tokens": 0}
    head, stop = {"id": "c", "created": 0, "model": body["model"]}, "tool_calls" if calls else "stop"
    deltas = [{"role": "assistant", "content": text}]
    deltas += [{"tool_calls": [{**call, "index": index}]} for index, call in enumerate(calls)]
    choices = [[{"index": 0, "delta": delta}] for delta in deltas] + [
        [{"index": 0, "delta": {}, "finish_reason": stop}]
    ]
    events = [{**head, "object": "chat.completion.chunk", "choices": one} for one in [*choices, []]]
    events[-1]["usage"] = usage
    message = {"role": "assistant", "content": text, "tool_calls": calls or None}
    return {**head, "choices": [{"index": 0, "message": message, "finish_reason": stop}], "usage": usage}, events


def responses(body, text, calls, _thinks):
    part = {"type": "output_text", "text": text, "annotations": []}
    output = [{"type": "message", "id": text, "role": "assistant", "content": [part]}]
    output += [{"type": "function_call", "call_id": id, "name": n, "arguments": json.dumps(a)} for id, n, a in calls]
    usage = {"input_tokens": len(json.dumps(body)) // 4, "output_tokens": 10}
    reply = {"id": text, "object": "response", "model": body["model"], "output": output, "usage": usage}
    events = [{"type": "response.created", "response": {**reply, "output": [], "usage": None}}]
    for index, item in enumerate(output):
        events += [
            {"type": f"response.output_item.{s}", "output_index": index, "item": item} for s in ("added", "done")
        ]
    return reply, [*events, {"type": "response.completed", "response": reply}]


class Provider(ThreadingHTTPServer):
    """Replies with the next entry of `script`: the tools to call, where `recall` asks for the first hidden thing."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.bodies, self.thinks = [], [], False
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
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        write = anthropic if "/messages" in self.path else chat if "/chat" in self.path else responses
        try:
            (check_anthropic if write is anthropic else check_openai)(body)
        except AssertionError as fault:
            return self.answer(400, "application/json", json.dumps({"error": {"message": str(fault)}}))
        self.server.bodies.append(body)
        text = f"Reply {len(self.server.bodies)}."
        reply, events = write(body, text, list(self.server.calls(body)), self.server.thinks)
        if not body.get("stream"):
            return self.answer(200, "application/json", json.dumps(reply))
        lines = [f"event: {e['type']}\n" if "type" in e else "" for e in events]
        lines = [f"{line}data: {json.dumps(event)}\n\n" for line, event in zip(lines, events, strict=True)]
        self.answer(200, "text/event-stream", "".join(lines[:-2]))
        assert self.server.may_end_stream.wait(10)
        self.wfile.write("".join(lines[-2:]).encode())

    def answer(self, status, kind, text):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
