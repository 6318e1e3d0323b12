"""The proxy's own requests, on a clock that the test moves."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from proxy import TERSEC, Proxy, wait_until

KEY = "sk-ant-api03-test"
REQUEST = {
    "model": "claude-opus-5-6",
    "max_tokens": 100,
    "tools": [{"name": "build", "input_schema": {"type": "object"}}],
    "messages": [{"role": "user", "content": "Build it. " * 3000}],
}


class Upstream(BaseHTTPRequestHandler):
    """Answers a request with a call, its first renewal with a read, and its second with a write."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append((self.headers["x-api-key"], body))
        calls = [{"type": "tool_use", "id": "call", "name": "build", "input": {}}] if body["max_tokens"] else []
        cached = "cache_read_input_tokens" if len(self.server.seen) == 2 else "cache_creation_input_tokens"
        usage = {"input_tokens": 2, cached: 15_000, "output_tokens": len(calls)}
        reply = json.dumps({"id": "reply", "role": "assistant", "content": calls, "usage": usage}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(("flags", "renewals"), [([], 2), (["--renewals", "off"], 0)])
def test_a_cache_is_renewed_until_that_is_no_pure_read(tmp_path, flags, renewals):
    upstream = ThreadingHTTPServer(("127.0.0.1", 0), Upstream)
    upstream.seen = []
    threading.Thread(target=upstream.serve_forever, daemon=True).start()
    clock, data = tmp_path / "clock", tmp_path / "data"
    clock.write_text("+0")
    library = subprocess.check_output(["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"], text=True).strip()
    faked = ["env", f"LD_PRELOAD={library}", f"FAKETIME_TIMESTAMP_FILE={clock}", "FAKETIME_NO_CACHE=1", *TERSEC]

    with Proxy(f"http://127.0.0.1:{upstream.server_port}", data, *flags, tersec=faked) as proxy:
        assert ("--renewals off stops that" in proxy.log[0]) == bool(renewals)
        httpx.post(f"{proxy.url}/v1/messages", json=REQUEST, headers={"x-api-key": KEY}).raise_for_status()
        for step in (1, 2, 3):
            wait_until(lambda sent=step - 1: sum(" renewal: " in line for line in proxy.log) >= min(sent, renewals))
            (tmp_path / "later").write_text(f"+{step * 270}")
            (tmp_path / "later").replace(clock)
            # A request wakes the proxy, which then sees that its timers are due.
            httpx.get(f"{proxy.url}/tersec/health")
        proxy.stop()
    upstream.shutdown()

    (_, sent), *renewed = upstream.seen
    assert renewed == [(KEY, sent | {"max_tokens": 0})] * renewals
    total = json.loads(subprocess.check_output([*TERSEC, "stats", "--data", data, "--json"]))["total"]
    assert total["renewals"] == renewals
    assert all(KEY.encode() not in path.read_bytes() for path in data.iterdir())
