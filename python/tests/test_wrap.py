import json
import logging
import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anthropic
import httpx
import httpx2
import openai
import pytest
import redis
import tersec
from agent import APIS, Agent, client, page
from provider import AWS_KEYS, extends, history
from proxy import redis_server

pytestmark = pytest.mark.filterwarnings("error::tersec.CompileWarning")
EAGER = {"rules": 'shorten(tool="fetch", after=1)', "horizon": 50}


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


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_model_that_only_recalls_gives_an_error(provider, api, stream):
    agent = Agent(api, tersec.wrap(client(api, provider.url), max_recalls=1), stream=stream)
    provider.script = [["recall"]] * 3
    with pytest.warns(tersec.CompileWarning), pytest.raises((anthropic.APIError, openai.APIError), match="cut short"):
        agent.step()
    assert len(provider.bodies) == 3 and agent.step() == ([], 10)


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
    assert extends(provider.bodies[-1], provider.bodies[-2]) and "recall f" in json.dumps(history(provider.bodies[-1]))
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
    provider.thinks, provider.script = True, [["fetch"], ["recall"], ["fetch"], ["recall", "fetch"], []]
    spawn = multiprocessing.get_context("spawn")
    with (
        redis_server(tmp_path) as socket,
        ProcessPoolExecutor(1, spawn) as first,
        ProcessPoolExecutor(1, spawn) as second,
    ):
        history = pickle.dumps([{"role": "user", "content": "Read."}])
        for worker in (first, second, first, second):
            history = worker.submit(work, provider.url, socket, history).result()
    assert len(provider.bodies) == 5 and all(map(extends, provider.bodies[1:], provider.bodies))


def test_a_file_outlasts_its_client(provider, tmp_path):
    agent, provider.script = Agent("chat", None), [["recall"], [], []]
    for _ in range(2):
        agent.client = tersec.wrap(client("chat", provider.url), store=tersec.SqliteStore(tmp_path / "state.sqlite"))
        agent.step()
    assert extends(provider.bodies[2], provider.bodies[1])


@pytest.mark.parametrize("api", APIS)
def test_a_state_that_the_first_release_stored_is_found(provider, api):
    released = json.loads((Path(__file__).parent / "released_store.json").read_text("utf-8"))[api]
    store = tersec.MemoryStore()
    for key, state in released["entries"].items():
        store.put(key, state)
    agent = Agent(api, tersec.wrap(client(api, provider.url), store=store))
    agent.history = released["history"]
    agent.step()
    assert extends(provider.bodies[0], released["sent"]) and "tersec_recall" in json.dumps(history(released["sent"]))


def test_a_store_that_fails_is_a_warning(provider):
    class Broken(tersec.MemoryStore):
        def put(self, key, state):
            raise OSError("the disk is full")

    with pytest.warns(tersec.CompileWarning, match="could not be kept.*the disk is full"):
        assert Agent("chat", tersec.wrap(client("chat", provider.url), store=Broken())).step() == ([], 10)


def test_a_store_that_hangs_holds_up_no_request_for_good(provider):
    released = threading.Event()

    class Hanging(tersec.MemoryStore):
        def put(self, key, state):
            released.wait()

    agent = Agent("chat", tersec.wrap(client("chat", provider.url), store=Hanging()))
    provider.script = [["recall"], [], []]
    for _ in range(2):
        with pytest.warns(tersec.CompileWarning, match="does not answer"):
            agent.step()
    released.set()
    assert extends(provider.bodies[2], provider.bodies[1])


@pytest.mark.parametrize("thing", [object(), "gpt-5.4", anthropic.Anthropic, client("chat", "http://127.0.0.1").chat])
def test_what_cannot_be_wrapped_is_an_error_at_once(thing):
    with pytest.raises(tersec.UnsupportedError, match="takes a client of anthropic"):
        tersec.wrap(thing)


@pytest.mark.parametrize(
    ("extra", "cure"),
    [
        ({"tools": []}, "Context.document"),
        ({"extra_body": {"thread": {"type": "create"}}}, "thread=False"),
        ({"model": "claude-of-the-future"}, "catalogue_file="),
    ],
)
def test_a_warning_has_its_cure_in_pythons_terms(provider, extra, cure):
    endpoint, arguments = Agent("anthropic", tersec.wrap(client("anthropic", provider.url))).endpoint()
    request = {"model": "claude-sonnet-5", **arguments, **extra}
    with pytest.warns(tersec.CompileWarning, match=cure) as caught:
        assert [endpoint.create(**request) for _ in range(1 if "model" in extra else 3)]
    assert ["--" in str(it.message) for it in caught if it.category is tersec.CompileWarning] == [False]


def test_outcomes_go_to_a_callback_the_log_the_totals_and_a_span(provider, caplog):
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    spans, tracing, outcomes = InMemorySpanExporter(), TracerProvider(), []
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(tracing)
    caplog.set_level(logging.INFO, "tersec")
    wrapped = tersec.wrap(client("chat", provider.url), on_outcome=outcomes.append)
    provider.script = [["recall"], [], []]
    agent = Agent("chat", wrapped.with_options(timeout=5), stream=True)
    for _ in range(2):
        agent.step()

    assert [(it.rounds, it.recalls, it.billed.output) for it in outcomes] == [(2, 1, 20), (1, 0, 10)]
    assert [record.outcome for record in caplog.records if record.name == "tersec"] == outcomes
    totals = tersec.totals(wrapped)
    assert (totals.calls, totals.recalls, totals.dollars) == (2, 1, sum(it.billed.dollars for it in outcomes))
    attributes = next(span for span in spans.get_finished_spans() if span.name == "tersec exchange").attributes
    assert attributes["gen_ai.usage.input_tokens"] == outcomes[0].billed.input > 0
    assert attributes["gen_ai.conversation.id"] == outcomes[1].conversation


def test_a_stream_that_is_closed_early_has_an_outcome(provider):
    outcomes = []
    wrapped = tersec.wrap(client("chat", provider.url), on_outcome=outcomes.append)
    endpoint, arguments = Agent("chat", wrapped).endpoint()
    provider.may_end_stream.clear()
    endpoint.create(model="gpt-5.4", stream=True, **arguments).close()
    provider.may_end_stream.set()
    assert [outcome.complete for outcome in outcomes] == [False]


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_the_clients_own_hooks_headers_and_compression_still_work(provider, library):
    seen, provider.compresses, provider.script = [], True, [["recall"], []]
    hooks = {"request": [lambda request: seen.append(request.headers["x-own"])]}
    own = library.Client(headers={"x-own": "yes"}, event_hooks=hooks)
    twice = tersec.wrap(tersec.wrap(openai.OpenAI(base_url=provider.url, api_key="k", http_client=own)))
    endpoint, arguments = Agent("chat", twice).endpoint()
    raw = endpoint.with_raw_response.create(model="gpt-5.4", **arguments)
    assert (raw.headers["request-id"], raw.parse().choices[0].message.content) == ("r1", "Reply 1.Reply 2.")
    assert seen == ["yes"] * 2 and len(provider.bodies[0]["tools"]) == 2


@pytest.mark.parametrize("kind", [anthropic.AnthropicBedrock, anthropic.AsyncAnthropicBedrock])
def test_a_copy_of_a_bedrock_client_signs_with_its_own_keys(provider, kind):
    wrong = kind(base_url=provider.url, aws_region="us-east-1", aws_access_key=AWS_KEYS[0], aws_secret_key="wrong")
    agent = Agent("anthropic", tersec.wrap(wrong, max_recalls=0), stream=True)
    with pytest.raises(anthropic.BadRequestError, match="does not match"):
        agent.step()
    agent.client, provider.script = agent.client.with_options(aws_secret_key=AWS_KEYS[1]), [["recall"]] * 2
    with pytest.warns(tersec.CompileWarning), pytest.raises(anthropic.APIError, match="cut short"):
        agent.step()
