"""What `scripts/package` made, installed outside the checkout and run where there is no Rust."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = os.environ.get("TERSEC_TEST_PACKAGES")
README = (ROOT / "README.md").read_text(encoding="utf-8")
REQUEST = {
    "model": "claude-sonnet-5",
    "max_tokens": 9,
    "tools": [{"name": "fetch", "input_schema": {"type": "object"}}],
    "messages": [{"role": "user", "content": "Hi"}],
}
pytestmark = pytest.mark.skipif(not PACKAGES, reason="TERSEC_TEST_PACKAGES names no folder of packages")


def package(pattern):
    [path] = Path(PACKAGES).resolve().glob(pattern)
    return path


def example(language):
    return re.search(rf"```{language}\n(.*?)```", README, re.DOTALL)[1]


@pytest.fixture
def run(tmp_path, provider):
    folders = [it for it in os.environ["PATH"].split(os.pathsep) if not shutil.which("cargo", path=it)]
    variables = {"PATH": os.pathsep.join(folders), "ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "dummy"}
    environment = {**os.environ, **variables, "PYTHONPATH": ""}

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, env=environment, check=True, stdout=subprocess.PIPE).stdout

    return run


def check_compiled(provider):
    assert [tool["name"] for tool in provider.bodies[0]["tools"]] == ["fetch", "tersec_recall"]


def test_the_command(run, tmp_path):
    shutil.unpack_archive(package("*.zip" if os.name == "nt" else "*.tar.gz"), tmp_path)
    [folder] = tmp_path.iterdir()
    assert "inspect examples/coding.json" in README
    assert b"tokens" in run(folder / "tersec", "inspect", folder / "examples/coding.json")


def test_the_wheel(run, tmp_path, provider):
    run(sys.executable, "-m", "venv", "venv")
    programs = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(programs / "pip", "install", "--quiet", package("*.whl"), "anthropic")
    run(programs / "python", "-c", f"import anthropic, tersec\n{example('python')}client.messages.create(**{REQUEST})")
    check_compiled(provider)
    assert run(programs / "tersec", "--version").startswith(b"tersec ")


def test_the_tarball_for_npm(run, tmp_path, provider):
    version = json.loads((ROOT / "node/package.json").read_text())["devDependencies"]["@anthropic-ai/sdk"]
    (tmp_path / "package.json").write_text("{}")
    run(shutil.which("npm"), "install", "--no-audit", "--no-fund", package("*.tgz"), f"@anthropic-ai/sdk@{version}")
    imports = 'import Anthropic from "@anthropic-ai/sdk";\nimport * as tersec from "tersec";\n'
    (tmp_path / "main.mjs").write_text(f"{imports}{example('js')}await client.messages.create({json.dumps(REQUEST)});")
    run("node", "main.mjs")
    check_compiled(provider)
