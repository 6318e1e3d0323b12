"""`tersec serve` and `tersec run`, between real SDKs and a provider on loopback."""

import base64
import fcntl
import gzip
import json
import os
import shutil
import socket
import sqlite3
import ssl
import subprocess
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
import tersec
from agent import APIS, Agent, client, page
from provider import Handler, Provider, extends
from proxy import TERSEC, Proxy, certificates, redis_server, wait_until

HELLO = {"model": "claude-sonnet-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
TOKEN = "a-token-of-some-length"
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
ADMIN_TOKEN = "the-operators-own-token"
RELEASED = Path(__file__).parents[2] / "tests" / "fixtures" / "released" / "proxy"


@pytest.fixture
def start(provider, tmp_path):
    (tmp_path / "rules").write_text('shorten(tool="fetch", after=1)')
    return lambda *flags: Proxy(provider.url, tmp_path / "data", "--rules", tmp_path / "rules", "--horizon=50", *flags)


@pytest.fixture
def proxy(start):
    with start() as proxy:
        yield proxy


def answer_with(provider, respond):
    """Has `respond` take the handler of each request, and returns the list that those requests go to."""
    seen = []

    class Custom(Handler):
        def do_POST(self):
            seen.append((self.path, self.headers, self.rfile.read(int(self.headers.get("content-length", 0)))))
            respond(self, seen[-1][2])

        do_GET = do_POST

    provider.RequestHandlerClass = Custom
    return seen


def stats(folder):
    return json.loads(subprocess.check_output([*TERSEC, "stats", "--json", "--data", folder]))


def opening(handler):
    """The start of a stream, in chunks, so that its end is not the connection's."""
    event = b'event: message_start\ndata: {"type":"message_start","message":{"content":[]}}\n\n'
    handler.protocol_version = "HTTP/1.1"
    handler.answer(200, "text/event-stream", b"%x\r\n%s\r\n" % (len(event), event), {"transfer-encoding": "chunked"})
    return event


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_recalls_are_answered_and_usage_is_the_last_rounds(provider, proxy, api, stream):
    agent = Agent(api, client(api, proxy.url), stream=stream)
    provider.script = [["fetch"], ["fetch"], ["recall"], []]
    assert [agent.step()[0] for _ in range(2)] == [["fetch"]] * 2
    usage = agent.ask().usage
    size = len(json.dumps(provider.bodies[3])) // (3 if api == "anthropic" else 4)
    assert size == (getattr(usage, "input_tokens", None) or usage.prompt_tokens)
    assert [json.dumps(page("Read the pages.call_1_0")) in json.dumps(it) for it in provider.bodies[2:]] == [
        False,
        True,
    ]


@pytest.mark.parametrize("path", ["/v1/messages?beta=true&a=%20b", "/v1/files/x?purpose=y"])
@pytest.mark.parametrize("status", [200, 307, 429, 500])
def test_headers_queries_and_errors_pass_unchanged(provider, proxy, path, status):
    back = {"retry-after": "7", "anthropic-ratelimit-unified-status": "allowed", "location": f"{provider.url}/moved"}
    seen = answer_with(provider, lambda handler, _: handler.answer(status, "application/json", b'{"own":  1}', back))
    sent = {"x-api-key": "sk-ant-secret", "anthropic-beta": "a,b", "x-unknown": "1"}
    response = httpx2.post(proxy.url + path, json=HELLO, headers=sent | {"host": "elsewhere.test"})
    assert (response.status_code, response.content) == (status, b'{"own":  1}')
    assert {name: response.headers[name] for name in back} == back
    [(target, headers, body)] = seen
    assert (target, json.loads(body)["max_tokens"], headers["host"]) == (path, 9, provider.url.removeprefix("http://"))
    assert {name: headers[name] for name in sent} == sent


def zstd(data):
    """One frame of one block that is not compressed."""
    return b"\x28\xb5\x2f\xfd\x00\x58" + (len(data) << 3 | 1).to_bytes(3, "little") + data


@pytest.mark.parametrize(("name", "encode"), [("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstd)])
def test_compressed_bodies_are_compiled(provider, proxy, name, encode):
    provider.compresses, provider.script = True, [["recall"], []]
    body = json.dumps({**HELLO, "tools": [{"name": "fetch", "input_schema": {}}]}).encode()
    response = httpx2.post(f"{proxy.url}/v1/messages", content=encode(body), headers={"content-encoding": name})
    assert [block["text"] for block in response.json()["content"]] == ["Reply 1.", "Reply 2."]


def test_a_body_past_the_limit_is_refused_unread(provider, start):
    with start("--max-body=1") as proxy, socket.create_connection(("127.0.0.1", int(proxy.url.split(":")[2]))) as raw:
        raw.sendall(b"POST /v1/messages HTTP/1.1\r\nhost: x\r\ncontent-length: 2000000\r\n\r\n")
        assert raw.recv(12) == b"HTTP/1.1 413"
        packed = gzip.compress(b" " * (2 << 20))
        response = httpx2.post(f"{proxy.url}/v1/messages", content=packed, headers={"content-encoding": "gzip"})
        assert response.json()["error"]["type"] == "request_too_large" and not provider.bodies


def test_a_websocket_attempt_is_told_to_fall_back(proxy):
    headers = {"connection": "upgrade", "upgrade": "websocket"}
    assert httpx2.get(f"{proxy.url}/v1/responses", headers=headers).status_code == 426


def test_a_cut_stream_is_cut_for_the_caller(provider, proxy):
    sent, got = [], b""
    answer_with(provider, lambda handler, _: sent.append(opening(handler)))
    request = httpx2.stream("POST", f"{proxy.url}/v1/messages", json={**HELLO, "stream": True})
    with request as response, pytest.raises(httpx2.RemoteProtocolError):
        for chunk in response.iter_bytes():
            got += chunk
    assert [got] == sent


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_stall_reaches_the_caller_and_its_hanging_up_the_provider(provider, proxy, has_begun):
    dropped = threading.Event()

    def stall(handler, _):
        if has_begun:
            opening(handler)
        if handler.rfile.read(1) == b"":
            dropped.set()

    answer_with(provider, stall)
    with pytest.raises(httpx2.ReadTimeout):
        httpx2.post(f"{proxy.url}/v1/messages", json={**HELLO, "stream": True}, timeout=1)
    assert dropped.wait(10)


def test_a_provider_that_lingers_after_the_last_event_holds_nothing_up(provider, proxy):
    def linger(handler, body):
        handler.reply(body)
        handler.rfile.read(1)

    answer_with(provider, linger)
    provider.script = [["recall"], []]
    assert Agent("chat", client("chat", proxy.url).with_options(timeout=20), stream=True).step() == ([], 20)


def test_an_upstream_that_is_down_is_an_error_without_the_key(provider, proxy):
    answer_with(provider, lambda *_: None)
    response = httpx2.post(f"{proxy.url}/v1beta/models/m:generateContent?key=secret", json={"contents": []})
    proxy.stop()
    assert response.status_code == 502 and "did not answer" in response.json()["error"]["message"]
    assert "secret" not in response.text + "".join(proxy.log)


def test_a_subscription_gets_no_markers(provider, proxy):
    for headers in ({}, {"chatgpt-account-id": "1"}):
        agent = Agent(
            "responses", client("responses", proxy.url).with_options(default_headers=headers), model="gpt-5.6-sol"
        )
        provider.script, provider.bodies = [["fetch"]] * 4, []
        agent.history.insert(0, {"role": "developer", "content": [{"type": "input_text", "text": page("Rules")}]})
        for _ in range(4):
            agent.step()
        assert ("prompt_cache_breakpoint" in json.dumps(provider.bodies)) == (not headers)


def run_bound(provider, urls):
    """A conversation whose every request must extend the last, with each turn at the next of `urls`."""
    provider.thinks, provider.script = True, [["fetch"], ["recall"], ["fetch"], ["recall", "fetch"], ["fetch"], []]
    agent = Agent("anthropic", None, stream=True, model="claude-opus-5-5")
    for url in urls:
        agent.client = client("anthropic", url).with_options(api_key="sk-ant-secret")
        agent.step()
    assert len(provider.bodies) == 6 and not provider.refusals
    assert all(map(extends, provider.bodies[1:], provider.bodies))


def test_a_killed_proxy_goes_on_where_it_was_and_has_kept_no_key(provider, start, tmp_path):
    def restarting():
        for _ in range(5):
            with start("--record") as proxy:
                yield proxy.url

    run_bound(provider, restarting())
    files = list((tmp_path / "data").iterdir())
    assert files and not any(b"secret" in file.read_bytes() for file in files)
    assert not any(path.stat().st_mode & 0o077 for path in [tmp_path / "data", *files])


def test_two_replicas_take_turns_through_redis(provider, tmp_path):
    with redis_server(tmp_path) as path:
        flags = ("--redis", f"redis+unix://{path}")
        with Proxy(provider.url, tmp_path / "a", *flags) as a, Proxy(provider.url, tmp_path / "b", *flags) as b:
            run_bound(provider, [a.url, b.url, a.url, b.url, a.url])


def test_an_outage_of_the_store_shows_and_what_it_missed_is_written_after_it(provider, tmp_path):
    flags = ("--redis", f"redis+unix://{tmp_path / 'redis.sock'}")
    with Proxy(provider.url, tmp_path / "a", *flags) as a, Proxy(provider.url, tmp_path / "b", *flags) as b:

        def urls():
            yield from [a.url] * 3
            assert "failing" in httpx2.get(f"{a.url}/tersec/health").text
            assert "tersec_store_up 0" in httpx2.get(f"{a.url}/tersec/metrics").text
            with redis_server(tmp_path):
                wait_until(lambda: any("works again" in line for line in a.log))
                assert httpx2.get(f"{a.url}/tersec/health").text == "ok\n"
                yield from [b.url] * 2

        run_bound(provider, urls())


def test_damaged_files_are_set_aside(provider, start, tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("state.sqlite", "ledger.sqlite"):
        (tmp_path / "data" / name).write_text("This is not a database. " * 999)
    with start() as proxy:
        run_bound(provider, [proxy.url] * 5)
        proxy.stop()
    assert "".join(proxy.log).count("set aside") == len(list((tmp_path / "data").glob("*.damaged-*"))) == 2
    assert stats(tmp_path / "data")["total"]["requests"] == 5


def test_a_log_that_nobody_reads_holds_up_neither_requests_nor_the_end(provider, tmp_path):
    command = [*TERSEC, "serve", "--port", "0", "--upstream", provider.url, "--data", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, bufsize=0) as process:
        try:
            url = process.stderr.readline().split()[3].decode().rstrip(",")
            fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
            with httpx2.Client(timeout=20) as http:
                assert all(http.post(f"{url}/v1/messages", json=HELLO).status_code == 200 for _ in range(100))
            process.terminate()
            assert process.wait(20) == 0
        finally:
            process.kill()


def test_a_clients_scorer_is_neither_run_nor_recorded(provider, start, tmp_path):
    context = tersec.Context("claude-sonnet-5").user("Look.")
    context.image(PIXEL, scorer="def score(message, image):\n    return the_clients_own_code")
    context.assistant("I see.").user("And now?")
    with start("--record") as proxy:
        body = context._native.request("anthropic")
        assert "the_clients_own_code" in body
        # The default scorer starts the interpreter, which takes seconds in a debug build on a busy machine.
        assert httpx2.post(f"{proxy.url}/v1/messages", content=body, timeout=60).is_success
        proxy.stop()
    assert "is not run" in "".join(proxy.log) and "your scorer" not in "".join(proxy.log)
    [(recorded,)] = sqlite3.connect(tmp_path / "data" / "ledger.sqlite").execute("SELECT body FROM requests")
    assert b"And now?" in recorded and b"the_clients_own_code" not in recorded


def test_the_released_ledger_adds_up_as_it_did(tmp_path):
    shutil.copy(RELEASED / "ledger.sqlite", tmp_path)
    command = [*TERSEC, "stats", "--json", "--days", "36500", "--data", tmp_path]
    now = json.loads(subprocess.check_output(command, env={**os.environ, "TZ": "UTC"}))
    then = json.loads((RELEASED / "stats.json").read_text())
    for summary in (now, then):
        summary["total"] = [summary["total"]]
        del summary["days"]
    for group, rows in then.items():
        assert [{key: row[key] for key in rows[0]} for row in now[group]] == [pytest.approx(row) for row in rows]


def test_stopping_lets_a_stream_finish(provider, proxy, tmp_path):
    provider.may_end_stream.clear()
    with ThreadPoolExecutor() as pool:
        step = pool.submit(Agent("anthropic", client("anthropic", proxy.url), stream=True).step)
        while not provider.bodies:
            time.sleep(0.01)
        proxy.process.terminate()
        while not any("stopping" in line for line in proxy.log):
            time.sleep(0.01)
        provider.may_end_stream.set()
        assert step.result() == ([], 10)
    assert proxy.process.wait(10) == 0 and stats(tmp_path / "data")["total"]["requests"] == 1


def test_metrics_stats_and_purge(provider, start, tmp_path):
    with start("--record") as proxy:
        provider.script = [["recall"], []]
        Agent("chat", client("chat", proxy.url), task="A private task.").step()
        metrics = httpx2.get(f"{proxy.url}/tersec/metrics").text
        assert 'tersec_recalls_total{model="gpt-5.4",mode="compiled"} 1' in metrics
        proxy.stop()
    total = stats(tmp_path / "data")["total"]
    assert total["recalls"] == 1 and total["saved_dollars"] <= -total["recall_dollars"] < 0
    assert "; lost " in subprocess.check_output([*TERSEC, "stats", "--data", tmp_path / "data"], text=True)

    def holds(text):
        return any(text in file.read_bytes() for file in (tmp_path / "data").iterdir())

    assert holds(b"private task") and holds(b"tersec_recall")
    subprocess.run([*TERSEC, "purge", "--data", tmp_path / "data"], check=True)
    assert not holds(b"private task") and not holds(b"tersec_recall")


def test_content_is_recorded_only_when_asked_and_expires(provider, start, tmp_path):
    for flags, is_kept in [((), False), (("--record",), True)]:
        with start(*flags) as proxy:
            Agent("chat", client("chat", proxy.url), task="A private task.").step()
            proxy.stop()
        assert any(b"private task" in it.read_bytes() for it in (tmp_path / "data").glob("ledger.*")) == is_kept
    time.sleep(2)
    with start(f"--keep={1.5 / 86400}") as proxy:
        proxy.stop()
    assert not any(
        b"private task" in it.read_bytes() or b"journal" in it.read_bytes() for it in (tmp_path / "data").iterdir()
    )


@pytest.mark.parametrize(("flag", "mode"), [("--shadow", "shadow"), ("--holdout=1", "holdout")])
def test_shadow_and_holdout_change_nothing(provider, start, tmp_path, flag, mode):
    with start(flag) as proxy:
        sent = []
        for url in (provider.url, proxy.url):
            provider.script, provider.bodies, agent = (
                [["fetch"]] * 4,
                [],
                Agent("chat", client("chat", url), stream=True),
            )
            for _ in range(4):
                agent.step()
            sent.append(provider.bodies)
        proxy.stop()
    [row] = stats(tmp_path / "data")["by_mode"]
    assert sent[0] == sent[1] and (row["name"], row["conversations"], row["requests"]) == (mode, 1, 4)
    assert abs(row["saved_dollars"]) < 1e-9 and (row["would_save_dollars"] != 0) == (mode == "shadow")


def test_the_dashboard_refuses_other_sites(proxy):
    def status(**headers):
        return httpx2.get(f"{proxy.url}/tersec/", headers=headers).status_code

    assert [status(), status(origin=proxy.url), status(host="localhost:1")] == [200] * 3
    assert [status(host="other.test"), status(origin="http://other.test"), status(origin="null")] == [403] * 3


def test_beyond_loopback_a_token_is_needed(provider, start, tmp_path):
    command = [*TERSEC, "serve", "--host", "0.0.0.0", "--upstream", provider.url, "--data", tmp_path]
    refused = subprocess.run(command, capture_output=True, text=True, check=False, timeout=20)
    assert refused.returncode == 2 and "needs a token" in refused.stderr

    seen = answer_with(provider, lambda handler, _: handler.answer(200, "text/plain", b""))
    with start("--token", TOKEN, "--admin-token", ADMIN_TOKEN) as proxy:

        def status(path, **options):
            return httpx2.get(proxy.url + path, **options).status_code

        assert [status(path) for path in ("/v1/models", "/token/wrong/v1/models", "/tersec/", "/tersec/metrics")] == [
            401
        ] * 4
        assert status(f"/token/{TOKEN}/v1/models") == status("/v1/models", headers={"x-tersec-token": TOKEN}) == 200
        assert status("/tersec/health") == status("/tersec/", auth=("", ADMIN_TOKEN)) == 200
        assert status("/tersec/", auth=("", TOKEN)) == status("/tersec/conversations/a", auth=("", TOKEN)) == 401
        assert status("/tersec/metrics", headers={"authorization": f"Bearer {TOKEN}", "host": "tersec.svc"}) == 200
    assert [path for path, *_ in seen] == ["/v1/models"] * 2 and TOKEN not in str(seen[1][1])


def run(provider, folder, *command, **variables):
    """Runs a command with nothing of this machine's settings."""
    own = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    urls = dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), provider.url)
    env = {name: value for name, value in (own | urls | {"HOME": str(folder)} | variables).items() if value}
    return subprocess.run([*TERSEC, "run", *command], env=env, cwd=folder, capture_output=True, text=True, check=False)


def test_run_points_any_command_at_its_own_endpoint_and_passes_its_exit_code_on(provider, tmp_path):
    seen, provider.script = answer_with(provider, Handler.reply), [["recall"], []]
    tools = [{"type": "function", "function": {"name": "fetch"}}]
    ask = f"openai.OpenAI(api_key='k').chat.completions.create(model='gpt-5.4', messages={HELLO['messages']}, tools={tools})"
    program = f"import openai; print({ask}.choices[0].message.content); exit(3)"
    ran = run(provider, tmp_path, "--", sys.executable, "-c", program, OPENAI_BASE_URL=f"{provider.url}/team/v1")
    assert (ran.returncode, ran.stdout) == (3, "Reply 1.Reply 2.\n") and "Recalls: 1" in ran.stderr
    assert [path for path, *_ in seen] == ["/team/v1/chat/completions"] * 2


@pytest.mark.parametrize(
    ("name", "file", "text", "variables", "why"),
    [
        ("claude", ".claude/settings.json", '{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}', {}, "USE_BEDROCK is set"),
        (
            "claude",
            ".claude/settings.local.json",
            '{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1"}}',
            {},
            "--upstream",
        ),
        ("claude", ".claude/settings.local.json", '{"env": {"HTTPS_PROXY": "http://127.0.0.1"}}', {}, "export it"),
        ("claude", ".claude/settings.json", "{", {}, "is not JSON"),
        ("codex", ".codex/config.toml", "model_provider = 'ollama'", {}, "has no `base_url`"),
        ("codex", ".codex/config.toml", "", {"OPENAI_BASE_URL": "http://127.0.0.1"}, "only some versions"),
        ("gemini", ".gemini/settings.json", '{"security": {"auth": {"selectedType": "oauth-personal"}}}', {}, "login"),
        ("program", ".env", "OPENAI_BASE_URL=http://127.0.0.1", {}, ".env sets OPENAI_BASE_URL"),
    ],
)
def test_run_refuses_where_it_cannot_tell_the_endpoint(provider, tmp_path, name, file, text, variables, why):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(text)
    ran = run(provider, tmp_path, "--", f"./{name}", **variables)
    assert ran.returncode == 2 and "cannot tell" in ran.stderr and why in ran.stderr


def stand_in_for_claude(folder, settings, model="claude-sonnet-5"):
    """A command of that name, which sends one request with a tool and prints the status."""
    (folder / ".claude").mkdir()
    (folder / ".claude/settings.json").write_text(json.dumps({"env": settings}))
    body = {**HELLO, "model": model, "tools": [{"name": "fetch", "input_schema": {}}]}
    post = f"httpx2.post(os.environ['ANTHROPIC_BASE_URL'] + '/v1/messages', json={body}, timeout=60)"
    program = f"import httpx2, os; print({post}.status_code, os.environ.get('ENABLE_TOOL_SEARCH'))"
    (folder / "claude").write_text(f"#!{sys.executable}\n{program}")
    (folder / "claude").chmod(0o700)
    return "./claude"


def test_run_goes_through_the_http_proxy_in_claudes_settings(provider, tmp_path):
    with Provider() as corporate:
        seen = answer_with(corporate, Handler.reply)
        ran = run(provider, tmp_path, "--", stand_in_for_claude(tmp_path, {"HTTP_PROXY": corporate.url}))
        corporate.shutdown()
    assert (ran.stdout, [path for path, *_ in seen]) == ("200 None\n", [f"{provider.url}/v1/messages"])


@pytest.mark.parametrize("is_in_settings", [False, True])
def test_run_trusts_the_authorities_that_node_is_given(provider, tmp_path, is_in_settings):
    authority, certificate, key = certificates(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    provider.finish_request = lambda plain, peer: Handler(tls.wrap_socket(plain, server_side=True), peer, provider)
    provider.url, extra = provider.url.replace("http", "https"), {"NODE_EXTRA_CA_CERTS": authority}
    claude = stand_in_for_claude(tmp_path, extra if is_in_settings else {})
    run(provider, tmp_path, "--", claude, **({} if is_in_settings else extra))
    assert len(provider.bodies) == 1


@pytest.mark.parametrize(("model", "binds"), [("claude-sonnet-5", False), ("claude-opus-5-5", True)])
def test_run_turns_tool_search_back_on_and_says_how_to_leave(provider, tmp_path, model, binds):
    claude = stand_in_for_claude(tmp_path, {}, model)
    ran = run(provider, tmp_path, "--upstream", provider.url, "--", claude, ANTHROPIC_BASE_URL="")
    assert (ran.stdout, "tersec run --shadow" in ran.stderr) == ("200 true\n", binds)
