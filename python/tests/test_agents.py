"""Real coding agents, each through `tersec run` on a task of over forty steps.

`.ci/run` installs them. Each gets an empty environment with its telemetry off, and a dummy key.
"""

import json
import os
import re
import signal
import subprocess

import pytest
from provider import Provider, extends, history
from proxy import TERSEC, wait_until

AGENTS = os.environ.get("TERSEC_TEST_AGENTS")
pytestmark = pytest.mark.skipif(not AGENTS, reason="set TERSEC_TEST_AGENTS to the folder of their commands")
FILES = 40
TASK = "Mend the first file."


class Model(Provider):
    """Reads every file, recalls the first, and edits a line that it can have only from what it was sent."""

    def __init__(self, folder, read, edit):
        super().__init__()
        self.folder, self.read, self.edit, self.steps = folder, read, edit, []

    def calls(self, body):
        if "tersec_recall" not in (text := json.dumps(body)):
            return []
        self.steps.append(body)
        step, id = len(self.steps), f"call_{len(self.steps)}"
        if step <= FILES:
            return [(id, *self.read(f"{self.folder}/{step}.txt"))]
        if step == FILES + 1:
            hidden = {"id": (re.findall(r"recall (f\d+\.\d+)", text) or ["f0.0"])[0]}
            # Codex tells the model to reach every tool from a script.
            in_script = ("exec", f"text(await tools.tersec_recall({json.dumps(hidden)}))")
            return [(id, *(in_script if self.read("")[0] == "exec" else ("tersec_recall", hidden)))]
        if step == FILES + 2:
            return [(id, *self.edit(f"{self.folder}/1.txt", re.findall(r"file 1 holds the word \w+ here", text)[-1]))]
        return [(id, *self.read(f"{self.folder}/1.txt"))] if step == FILES + 3 else []


def claude(url, home, model):
    # The endpoint is in a file here, where it wins over the environment.
    write(home / ".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": url}}))
    variables = {
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
    }
    return ["claude", "-p", TASK, "--model", model, "--allowedTools", "Read", "Edit"], variables


def codex(url, home, model):
    settings = f"""
        model_provider = "own"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false
        model_providers.own = {{ name = "own", base_url = "{url}/v1", env_key = "KEY", wire_api = "responses" }}
    """
    write(home / ".codex/config.toml", settings)
    return ["codex", "exec", "--skip-git-repo-check", "-s", "danger-full-access", "-m", model, TASK], {"KEY": "dummy"}


def gemini(url, home, model):
    # It has only a key, and no login in its settings.
    settings = {
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "telemetry": {"enabled": False},
        # Its check after thirty turns sends a cut of the history in which calls lack their results.
        "model": {"disableLoopDetection": True},
    }
    write(home / ".gemini/settings.json", json.dumps(settings))
    variables = {"GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true", "GOOGLE_GEMINI_BASE_URL": url}
    return ["gemini", "-m", model, "--approval-mode", "auto_edit", "-p", TASK], variables


def opencode(url, home, model):
    providers = {
        id: {"options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}} for id in ("anthropic", "openai", "google")
    }
    settings = {"autoupdate": False, "share": "disabled", "model": model, "small_model": model, "provider": providers}
    write(home / ".config/opencode/opencode.json", json.dumps(settings))
    names = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    return ["opencode", "run", TASK], {f"OPENCODE_DISABLE_{name}": "1" for name in names}


def in_code(command):
    return "exec", f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)"


TOOLS = {
    claude: (
        lambda path: ("Read", {"file_path": path}),
        lambda path, old: ("Edit", {"file_path": path, "old_string": old, "new_string": "mended"}),
    ),
    codex: (lambda path: in_code(f"cat {path}"), lambda path, old: in_code(f"sed -i 's/{old}/mended/' {path}")),
    gemini: (
        lambda path: ("read_file", {"file_path": path}),
        lambda path, old: (
            "replace",
            {"file_path": path, "instruction": "Mend.", "old_string": old, "new_string": "mended"},
        ),
    ),
    opencode: (
        lambda path: ("read", {"filePath": path}),
        lambda path, old: ("edit", {"filePath": path, "oldString": old, "newString": "mended"}),
    ),
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    ("agent", "model", "binds"),
    [
        (claude, "claude-sonnet-5", False),
        (claude, "claude-opus-5-6", True),
        (codex, "gpt-5.6-sol", False),
        (codex, "gpt-6.3-astra", True),
        (gemini, "gemini-3.8-flash", False),
        (opencode, "anthropic/claude-sonnet-5", False),
    ],
)
def test_an_agent_finishes_its_task(tmp_path, agent, model, binds):
    home, work = tmp_path / "home", tmp_path / "work"
    for number in range(1, FILES + 1):
        lines = [f"line {line} of file {number} says a few plain words about the weather" for line in range(80)]
        lines[40] = f"file {number} holds the word w{os.urandom(4).hex()} here"
        write(work / f"{number}.txt", "\n".join(lines))

    with Model(work, *TOOLS[agent]) as provider:
        # Gemini signs the first call of every reply, and a round with reasoning is not folded.
        provider.thinks = binds
        command, variables = agent(provider.url, home, model)
        settings = {path: path.read_bytes() for path in home.rglob("*.*") if path.is_file()}
        env = {"HOME": home, "PATH": f"{AGENTS}:{os.environ['PATH']}", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        # Whatever an agent still sends elsewhere ends at the provider, which refuses it.
        env |= {"HTTPS_PROXY": provider.url, "NO_PROXY": "127.0.0.1", "AWS_EC2_METADATA_DISABLED": "true", **variables}
        flags = [
            "--data",
            tmp_path / "data",
        ]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 300}
        ran = subprocess.run([*TERSEC, "run", *flags, "--", *command], env=env, cwd=work, check=False, **options)
        provider.shutdown()

    assert (ran.returncode, provider.refusals, len(provider.steps)) == (0, [], FILES + 4), ran.stdout + ran.stderr
    assert "\nmended\n" in (work / "1.txt").read_text() and "Recalls: 1 " in ran.stderr
    assert all("127.0.0.1" not in path.read_text() or provider.url in path.read_text() for path in settings)
    assert "tersec_recall" in json.dumps(history(provider.steps[-1]))
    if binds:
        assert all(map(extends, provider.steps[1:], provider.steps))
    else:
        assert "file 1 holds" not in json.dumps(provider.steps[FILES])
        assert agent is gemini or "calls up to and including this one" in json.dumps(provider.steps[FILES])


def test_a_session_in_the_background_keeps_its_proxy(provider, tmp_path):
    trusted = {str(tmp_path): {"hasTrustDialogAccepted": True}}
    known = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}, "projects": trusted}
    write(tmp_path / ".claude.json", json.dumps(known))
    _, variables = claude(provider.url, tmp_path, "")
    env = {"HOME": tmp_path, "PATH": f"{AGENTS}:{os.environ['PATH']}", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    env |= {"HTTPS_PROXY": provider.url, "NO_PROXY": "127.0.0.1", "AWS_EC2_METADATA_DISABLED": "true", **variables}

    def run(*command):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(command, env=env, cwd=tmp_path, check=False, **options)

    ran = run(*TERSEC, "run", "--data", tmp_path / "data", "--", "claude", "--bg", TASK)
    successor = re.search(r"as process (\d+)", ran.stderr)
    try:
        assert ran.returncode == 0 and successor, ran.stderr
        wait_until(lambda: "tersec_recall" in json.dumps(provider.bodies), 120)
    finally:
        run("claude", "daemon", "stop", "--any")
        if successor:
            os.kill(int(successor[1]), signal.SIGTERM)
