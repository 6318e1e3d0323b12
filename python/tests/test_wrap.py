import json
import multiprocessing
import pickle
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
import redis
import tersec
from agent import APIS, Agent, client, page
from provider import unmarked

pytestmark = pytest.mark.filterwarnings("error::tersec.CompileWarning")
EAGER = {"rules": 'shorten(tool="fetch", after=1)', "horizon": 50}


def history(body):
    return unmarked(body.get("messages") or body["input"])


def extends(later, earlier):
    return history(later)[: len(history(earlier))] == history(earlier)


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_recalls_are_answered_unseen_and_put_back(provider, api, stream, asynchronous):
    agent = Agent(api, tersec.wrap(client(api, provider.url, asynchronous), **EAGER), stream=stream)
    provider.script = [["fetch"], ["fetch"], ["recall"], [], ["recall", "fetch"], []]
    assert [agent.step() for _ in range(5)] == [(["fetch"], 10), (["fetch"], 10), ([], 20), (["fetch"], 10), ([], 10)]

    first_page = json.dumps(page("Read the pages.call_1_0"))
    assert first_page not in json.dumps(provider.bodies[2]) and first_page in json.dumps(provider.bodies[3])
    assert json.dumps(history(provider.bodies[-1])).count("tersec_recall") == 2
    assert "call_5_0" in json.dumps(provider.bodies[-1]) and "tersec_recall" not in repr(agent.history)


@pytest.mark.parametrize("stream", [False, True])
def test_bound_reasoning_stays_valid_across_hidden_rounds(provider, stream):
    agent = Agent("anthropic", tersec.wrap(client("anthropic", provider.url)), stream=stream, model="claude-opus-5-5")
    provider.thinks, provider.script = True, [["fetch"], ["recall"], ["fetch", "recall"], ["fetch"], []]
    for _ in range(5):
        agent.step()
    assert len(provider.bodies) == 6 and all(map(extends, provider.bodies[1:], provider.bodies))


def test_refused_reasoning_is_repaired_once_and_for_good(provider):
    provider.thinks, provider.script = True, [["fetch"]] * 4
    agent = Agent("anthropic", client("anthropic", provider.url), model="claude-opus-5-5")
    agent.step()
    agent.client = tersec.wrap(agent.client, past="replay")
    with pytest.warns(tersec.CompileWarning, match="refused earlier reasoning"):
        agent.step()
    agent.step()
    assert json.dumps(provider.bodies[-1]).count('"signature"') == 1


@pytest.mark.parametrize("api", APIS)
def test_recalls_are_bounded_and_none_reaches_the_caller(provider, api):
    agent = Agent(api, tersec.wrap(client(api, provider.url), max_recalls=2))
    provider.script = [["recall"]] * 3
    with pytest.warns(tersec.CompileWarning, match="cut short"):
        assert agent.step() == ([], 30)
    assert agent.step() == ([], 10)


def test_text_arrives_before_the_stream_ends(provider):
    wrapped = tersec.wrap(client("anthropic", provider.url)).with_options(timeout=5)
    provider.script = [["recall", "fetch"]]
    provider.may_end_stream.clear()
    endpoint, arguments = Agent("anthropic", wrapped).endpoint()
    with endpoint.stream(model="claude-sonnet-5", **arguments) as stream:
        assert next(iter(stream.text_stream)) == "Reply 1."
        provider.may_end_stream.set()
        assert [block.name for block in stream.get_final_message().content[1:]] == ["fetch"]


def test_interleaved_conversations_keep_their_own_recalls(provider):
    wrapped = tersec.wrap(client("chat", provider.url), **EAGER)
    first, second = Agent("chat", wrapped), Agent("chat", wrapped)
    provider.script = [["recall"], [], [], [], []]
    for agent in (first, second, first, second):
        agent.step()
    assert ["tersec_recall" in json.dumps(body["messages"]) for body in provider.bodies[-2:]] == [True, False]


def test_a_failed_compile_sends_the_prefix_as_last_sent(provider):
    agent = Agent("chat", tersec.wrap(client("chat", provider.url), **EAGER))
    provider.script = [["fetch"], ["fetch"], []]
    for _ in range(3):
        agent.step()
    agent.history[-1] = {
        "role": "user",
        "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}],
    }
    with pytest.warns(tersec.CompileWarning, match="corrupt image"):
        agent.step()
    assert extends(provider.bodies[-1], provider.bodies[-2]) and "[tersec" in json.dumps(
        provider.bodies[-1]["messages"]
    )
    assert provider.bodies[-1]["messages"][-1] == agent.history[-3]


def test_shadow_mode_changes_nothing_and_reports(provider):
    reports, sent = [], []
    for wrapped in (
        client("chat", provider.url),
        tersec.wrap(client("chat", provider.url), shadow=True, on_report=reports.append, **EAGER),
    ):
        provider.script, provider.bodies, agent = [["fetch"]] * 3, [], Agent("chat", wrapped)
        for _ in range(3):
            agent.step()
        sent.append(provider.bodies)
    assert sent[0] == sent[1] and reports[-1]["sent"]["tokens"] < reports[-1]["plain"]["tokens"] * 0.6


def work(url, socket, history):
    store = tersec.RedisStore(redis.Redis(unix_socket_path=socket))
    agent = Agent("anthropic", tersec.wrap(client("anthropic", url), store=store), model="claude-opus-5-5")
    agent.history = pickle.loads(history)
    agent.step()
    return pickle.dumps(json.loads(json.dumps(agent.history, default=lambda block: block.to_dict())))


def test_two_workers_share_a_conversation_through_redis(provider, tmp_path):
    socket = tmp_path / "redis.sock"
    server = subprocess.Popen(["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""], cwd=tmp_path)
    provider.thinks, provider.script = True, [["fetch"], ["recall"], ["fetch"], ["recall", "fetch"], []]
    spawn = multiprocessing.get_context("spawn")
    try:
        while not socket.exists() and server.poll() is None:
            time.sleep(0.02)
        with ProcessPoolExecutor(1, spawn) as first, ProcessPoolExecutor(1, spawn) as second:
            history = pickle.dumps([{"role": "user", "content": "Read."}])
            for worker in (first, second, first, second):
                history = worker.submit(work, provider.url, str(socket), history).result()
    finally:
        server.terminate()
    assert len(provider.bodies) == 5 and all(map(extends, provider.bodies[1:], provider.bodies))
