"""The package for Node.js under each library's own tool loop. `npm run build` and `npm run check` must have run."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from proxy import redis_server

STACKS = Path(__file__).parents[2] / "node/test/build/stacks.js"
pytestmark = pytest.mark.skipif(not STACKS.exists(), reason="the package for Node.js is not built")


def check(provider, library, *arguments):
    provider.script = [["fetch"], ["fetch"], ["recall"], ["fetch"], ["recall", "fetch"], []]
    command = ["node", STACKS, library, provider.url, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0 and "TersecWarning" not in done.stderr, done.stderr
    result = json.loads(done.stdout)

    assert [json.dumps(body).count("page 1 and") >= 150 for body in provider.bodies[1:4]] == [True, False, True]
    assert len(re.findall(r'"id\\?": ?\\?"f\d', json.dumps(provider.bodies[5]))) == 2
    assert (result["fetched"], result["recalls"], provider.refusals) == ([1, 2, 4, 5], [0, 0, 1, 1, 0], [])
    assert "tersec_recall" not in done.stdout


@pytest.mark.parametrize("mode", ["plain", "stream"])
@pytest.mark.parametrize("library", ["anthropic", "openai", "google", "vercel", "langchain"])
def test_a_stack_is_compiled_and_has_its_recalls_answered(provider, library, mode):
    provider.compresses = True
    check(provider, library, mode)


@pytest.mark.parametrize("store", ["memory", "sqlite", "own"])
def test_workers_share_a_store(provider, tmp_path, store):
    check(provider, "anthropic", "stream", store, tmp_path / "state.sqlite")


def test_workers_share_redis(provider, tmp_path):
    with redis_server(tmp_path) as path:
        check(provider, "anthropic", "plain", "redis", f"redis+unix://{path}")
