"""Against a real server. `scripts/with-llama` starts it."""

import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
import tersec
from agent import APIS, Agent, client, page

URL = os.environ.get("TERSEC_TEST_LLAMA")
pytestmark = pytest.mark.skipif(not URL, reason="run under scripts/with-llama")


@pytest.mark.parametrize("api", APIS)
def test_cache_reads_rise_and_fall_where_predicted(api):
    format = {"anthropic": "anthropic", "chat": "openai-chat", "responses": "openai-responses"}[api]
    endpoint, _ = Agent(api, client(api, URL)).endpoint()
    context = tersec.Context("llama.cpp", max_tokens=16).tool("fetch", "Fetches.", {"type": "object"})
    context.system(f"{api} " + page("Remember", 10)).user("Read the pages.")
    # Nothing is worth hiding until the budget forces one batch.
    conversation = tersec.Compiler(to=format, target="quality", horizon=1, budget=800).conversation()
    predicted, billed = [], []
    for turn in range(5):
        context.call(f"c{turn}", "fetch", {}).result(f"c{turn}", page("abcde"[turn], 14))
        compiled = conversation.compile(context)
        observed = conversation.observe(endpoint.create(**compiled.request))
        predicted.append(compiled.report["rewrite"] is not None)
        billed.append(observed["billed"])
    fell = [now["read"] < before["tokens"] - 20 for before, now in pairwise(billed)]
    assert fell == predicted[1:] and any(fell) and not all(fell)


@pytest.mark.parametrize("api", APIS)
def test_a_wrapped_client_holds_a_conversation(api):
    reports = []
    agent = Agent(api, tersec.wrap(client(api, URL), on_report=reports.append), model="llama.cpp")
    assert agent.step()[1] > 0
    endpoint, arguments = agent.endpoint()
    assert len(list(endpoint.create(model="llama.cpp", stream=True, **arguments))) > 2
    assert reports[-1]["sent"]["read"] > 0


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_the_sidecar_client_gets_an_answer(api, tmp_path: Path):
    scorer = tmp_path / "ask.py"
    scorer.write_text("def score(message, image):\n    return len(call_llm('Say hello in one word.'))")
    flags = ["--sidecar", f"{URL}/v1", "--sidecar-model", "small", "--sidecar-api", api, "--message=", "--description="]
    assert json.loads(subprocess.check_output([sys.executable, "-m", "tersec", "score", scorer, *flags])) > 0
