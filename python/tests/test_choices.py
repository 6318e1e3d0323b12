"""Bundles, routing, records and learnt rules through `wrap` and the proxy, and the example that is built on them."""

import json
import runpy
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anthropic
import httpx
import pytest
import tersec
from proxy import TERSEC, Proxy

EXAMPLE = Path(__file__).parents[2] / "examples" / "help_desk.py"
BUNDLES = {"look": ["orders_*"], "write": ["mail_send"]}
AUTO = {"x-tersec-model": "auto"}


class Sidecar(BaseHTTPRequestHandler):
    """Gives the next of its server's `answers`, or else abstains. A number is a status."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.questions.append(json.loads(body["messages"][1]["content"]))
        answer = self.server.answers.pop(0) if self.server.answers else None
        reply = {"choices": [{"message": {"content": json.dumps({"answer": answer})}}]}
        self.send_response(answer if isinstance(answer, int) else 200)
        self.end_headers()
        usage = {} if isinstance(answer, int) else {"usage": {"prompt_tokens": 300, "completion_tokens": 10}}
        self.wfile.write(json.dumps(reply | usage).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def sidecar(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    with ThreadingHTTPServer(("127.0.0.1", 0), Sidecar) as server:
        server.answers, server.questions = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.settings = {"sidecar": server.url, "sidecar_model": "gpt-5.4-mini"}
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


def sdk(url):
    return anthropic.Anthropic(base_url=url, api_key="k", max_retries=0)


def work(client, steps, task="Where is my parcel?", result=lambda call: f"Found {call.id}.", **options):
    """The names of the calls that the caller gets, and the last response."""
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("orders_log", "mail_send")]
    history, called = [{"role": "user", "content": task}], []
    for _ in range(steps):
        request = {"model": "claude-sonnet-5", "max_tokens": 50, "tools": tools, "messages": history, **options}
        response = client.messages.with_raw_response.create(**request)
        content = response.parse().content
        calls = [block for block in content if block.type == "tool_use"]
        called += [call.name for call in calls]
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": result(call)} for call in calls]
        history = [
            *history,
            {"role": "assistant", "content": content},
            {"role": "user", "content": results or "Go on."},
        ]
    return called, response


def command(*arguments, cwd=None):
    return subprocess.check_output([*TERSEC, *map(str, arguments)], text=True, cwd=cwd)


def counted(*arguments):
    return {name: count for name, count in json.loads(command("records", *arguments)).items() if count}


def test_the_example_streams_shortens_routes_narrows_and_records(provider, sidecar, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    sidecar.answers = ["claude-haiku-4-5", "look up", "write", None]
    provider.script = [["mail_send"], ["orders_log"], ["mail_send"], []]
    runpy.run_path(str(EXAMPLE))["main"](sidecar.url, tmp_path / "records")

    assert len(EXAMPLE.read_text().splitlines()) < 100
    assert (
        "Reply 1.Reply 2.\n[claude-haiku-4-5, look up]\nReply 3.\n[claude-haiku-4-5, write]" in capsys.readouterr().out
    )
    assert {body["model"] for body in provider.bodies} == {"claude-haiku-4-5"} and not provider.refusals
    assert "not available at this step" in json.dumps(provider.bodies[1])
    last = json.dumps(provider.bodies[-1])
    assert "van broke down" in last and "routine scans hidden" in last and "passed hub 399" not in last
    assert "call of orders_log" in sidecar.questions[2]["task"]
    expected = {"followed": 3, "model_successes": 3, "abstained": 1, "fallback_successes": 1, "hidden": 1}
    assert counted(tmp_path / "records") == expected
    assert "parcel" not in (tmp_path / "records").read_text()


def test_the_proxy_chooses_records_and_takes_the_end_of_a_task(provider, sidecar, tmp_path):
    flags = ["--define-bundle", "look=orders_*", "--candidate", "claude-haiku-4-5=Easy tasks."]
    sidecar.answers = ["claude-haiku-4-5", "look", "no such bundle"]
    provider.script = [["mail_send", "orders_log"], ["mail_send"]]
    with Proxy(provider.url, tmp_path, *flags, "--sidecar", sidecar.url, "--sidecar-model", "gpt-5.4-mini") as proxy:
        called, response = work(sdk(proxy.url), 2, extra_headers=AUTO)
        task = f"{proxy.url}/tersec/tasks/{response.headers['x-tersec-conversation']}?succeeded=false"
        assert httpx.post(task, headers={"origin": "null"}).status_code == 403
        assert httpx.post(f"{proxy.url}/tersec/tasks/words?succeeded=true").status_code == 404
        assert httpx.post(task).status_code == 204
        metrics = httpx.get(f"{proxy.url}/tersec/metrics").text
        proxy.stop()
    assert called == ["orders_log", "mail_send"] and "not among the candidates" in "".join(proxy.log)
    assert counted("--data", tmp_path) == {"followed": 2, "model_failures": 2, "refused": 1, "fallback_failures": 1}
    assert "tersec_gate_fresh_total 3" in metrics and "reused / (fresh + reused)" in metrics
    total = json.loads(command("stats", "--data", tmp_path, "--json"))["total"]
    assert total["gate"]["fresh"] == 3 and total["sidecar_dollars"] > 0


def test_a_model_is_chosen_only_when_asked_for_and_a_refused_one_gives_way(provider, sidecar, tmp_path):
    records, models = tmp_path / "records", {"claude-haiku-4-5": "Easy tasks."}
    refuses = lambda request: b"haiku" in request.content and b"Hard" in request.content
    inner = httpx.HTTPTransport()
    host = httpx.MockTransport(lambda it: httpx.Response(404, json={}) if refuses(it) else inner.handle_request(it))
    client = tersec.wrap(httpx.Client(transport=host), candidates=models, scorers=sidecar.settings, records=records)

    def model_for(*words, headers=AUTO):
        messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(words)]
        request = {"model": "claude-sonnet-5", "max_tokens": 50, "messages": messages}
        return client.post(f"{provider.url}/v1/messages", json=request, headers=headers).json()["model"]

    sidecar.answers = ["claude-haiku-4-5"] * 2
    assert [model_for("Hi", headers={}), model_for("Hi", "Hello", "More")] == ["claude-sonnet-5"] * 2
    assert not sidecar.questions
    assert [model_for("Easy"), model_for("Easy", "Reply 3.", "More", headers={})] == ["claude-haiku-4-5"] * 2
    with pytest.warns(tersec.CompileWarning, match="refused the candidate"):
        assert model_for("Hard") == "claude-sonnet-5"
    tersec.record_task(client, succeeded=True)
    assert counted(records) == {"followed": 1, "unknown": 1, "refused": 1, "fallback_successes": 1}


def test_a_bundle_can_be_named_and_one_that_cannot_be_chosen_is_a_warning(provider, sidecar):
    provider.script = [["orders_log"], ["mail_send"], ["orders_log"], ["orders_log"]]
    alone = tersec.wrap(sdk(provider.url), bundles=BUNDLES)
    assert work(alone, 1, extra_headers={"x-tersec-bundle": "write"})[0] == ["mail_send"]
    with pytest.warns(tersec.CompileWarning, match="no sidecar"):
        assert work(alone, 1)[0] == ["orders_log"]
    sidecar.answers = [401]
    with pytest.warns(tersec.CompileWarning, match="sidecar failed.*401"):
        assert work(tersec.wrap(sdk(provider.url), bundles=BUNDLES, scorers=sidecar.settings), 1)[0] == ["orders_log"]


def test_the_sidecar_counts_against_the_saving_and_is_spared_a_question_that_it_has_declined(provider, sidecar):
    clients = [tersec.wrap(sdk(provider.url), **it) for it in ({}, {"bundles": BUNDLES, "scorers": sidecar.settings})]
    for client in clients * 4:
        work(client, 1)
    alone, helped = map(tersec.totals, clients)
    assert len(sidecar.questions) == 1 and (helped.gate.fresh, helped.gate.reused, helped.gate.spared) == (1, 3, 0.75)
    assert helped.sidecar_dollars > 0
    assert helped.saved_dollars == pytest.approx(alone.saved_dollars - helped.sidecar_dollars)


def test_rules_are_learnt_from_counts_and_leave_the_users_own(provider, tmp_path):
    own = '# Mine.\nshorten(tool="orders_*", after=1)\n'
    (tmp_path / "tersec.rules").write_text(own)
    client = tersec.wrap(sdk(provider.url), rules=own, horizon=50, records=tmp_path / "records")
    page = lambda call: " ".join(f"Secret parcel {call.id} passed hub {hub * hub}." for hub in range(300))
    for task in ("One", "Two"):
        provider.script = [["orders_log"], ["orders_log"], ["recall"], []]
        work(client, 3, task, page)
    said = command("rules", "suggest", "--records", "records", cwd=tmp_path)
    assert '+ keep(tool="orders_log")' in said and "tokens to later requests" in said
    assert "Secret" not in (tmp_path / "records").read_text() and (tmp_path / "tersec.rules").read_text() == own
    command("rules", "accept", cwd=tmp_path)
    assert (tmp_path / "tersec.rules").read_text().startswith(f'{own}keep(tool="orders_log")')
