"""What a team needs of `tersec serve`: a settings file, a shared Redis, logs, the files in `deploy`, and Bedrock."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import anthropic
import httpx2
import pytest
from agent import Agent
from provider import AWS_KEYS, Provider
from proxy import TERSEC, Proxy, certificates, free_port, redis_server, wait_until

ROOT = Path(__file__).parents[2]
HELLO = {"model": "claude-sonnet-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
TOKEN = "a-token-of-some-length"
PASSWORD = "the-password-of-redis"
WITH_BEDROCK = os.environ.get("TERSEC_TEST_BEDROCK")


def say_hello(url, **options):
    assert httpx2.post(f"{url}/v1/messages", json=HELLO, timeout=30, **options).status_code == 200


def requests_shown(proxy):
    shown = re.search(r"spent on (\d+) request", httpx2.get(f"{proxy.url}/tersec/", timeout=30).text)
    return int(shown[1]) if shown else 0


def test_settings_stand_in_the_file_and_a_flag_wins(provider, tmp_path):
    with Provider() as other:
        settings = f"""
            target = "quality"
            [serve]
            port = 1
            token = "{TOKEN}"
            shadow = true
            data = "elsewhere"
            route.other = "{other.url}/v4"
        """
        (tmp_path / "tersec.toml").write_text(settings)
        with Proxy(provider.url, tmp_path / "data", "--config", tmp_path / "tersec.toml") as proxy:
            assert httpx2.post(f"{proxy.url}/v1/messages", json=HELLO).status_code == 401
            say_hello(f"{proxy.url}/token/{TOKEN}")
            say_hello(f"{proxy.url}/token/{TOKEN}/to/other")
        other.shutdown()
    assert provider.bodies == other.bodies == [HELLO] and not (tmp_path / "elsewhere").exists()


def test_every_flag_of_serve_has_a_key(tmp_path):
    (tmp_path / "tersec.toml").write_text("serve.prot = 1")
    command = [*TERSEC, "stats", "--config", tmp_path / "tersec.toml"]
    keys = subprocess.run(command, capture_output=True, text=True, check=False).stderr.split("; it has")[1]
    options = subprocess.check_output([*TERSEC, "serve", "-h"], text=True).split("\nRequest:")[0]
    flags = set(re.findall(r"(?m)^ +--([\w-]+)", options)) - {"config"}
    assert flags == set(re.findall(r"[\w-]+", keys.replace("_", "-")))


@pytest.mark.parametrize(
    "line", ['redis = "redis://:{}@127.0.0.1', 'redis = "reddis://:{}@127.0.0.1"', 'rediss = "{}"']
)
def test_a_mistake_in_the_file_does_not_show_the_password(tmp_path, line):
    (tmp_path / "tersec.toml").write_text(f"[serve]\ndata = 'data'\n{line.format(PASSWORD)}")
    command = [*TERSEC, "serve", "--port=0", "--config", tmp_path / "tersec.toml"]
    refused = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
    assert refused.returncode == 2 and PASSWORD not in refused.stderr


def test_any_replica_shows_the_totals_of_all_through_redis_over_tls(provider, tmp_path, monkeypatch):
    (authority, certificate, key), port = certificates(tmp_path), free_port()
    options = ["--bind", "127.0.0.1", "--tls-port", str(port), "--tls-auth-clients", "no", "--requirepass", PASSWORD]
    options += ["--tls-cert-file", certificate, "--tls-key-file", key]
    monkeypatch.setenv("SSL_CERT_FILE", authority)
    monkeypatch.setenv("TERSEC_REDIS", f"rediss://:{PASSWORD}@127.0.0.1:{port}")
    with Proxy(provider.url, tmp_path / "a") as a, Proxy(provider.url, tmp_path / "b") as b:
        with redis_server(tmp_path, *options):
            for proxy in (a, a, b):
                say_hello(proxy.url)
            wait_until(lambda: requests_shown(a) == requests_shown(b) == 3)
        say_hello(a.url)
        page = httpx2.get(f"{b.url}/tersec/", timeout=30).text
        assert "Other replicas are left out" in page
        # This one starts empty.
        with redis_server(tmp_path, *options):
            wait_until(lambda: requests_shown(a) == requests_shown(b) == 4)
            stats = subprocess.check_output([*TERSEC, "stats", "--json", "--data", tmp_path / "c"])
    assert json.loads(stats)["total"]["requests"] == 4
    assert PASSWORD not in "".join([page, *a.log, *b.log])


def test_replicas_and_redis_are_killed_and_no_reasoning_is_lost(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benches")
    import replicas

    (tmp_path / "tersec").write_text(f'#!/bin/sh\nexec {sys.executable} -m tersec "$@"')
    (tmp_path / "tersec").chmod(0o700)
    monkeypatch.setattr(replicas, "PAUSE", 0.5)
    counts = replicas.run(str(tmp_path / "tersec"), 4, is_sticky=True, outage=3)
    assert set(counts) == {"turns", "recalls", "sent again"}


@pytest.mark.parametrize("file", ["Dockerfile", "tersec.service"])
def test_the_commands_in_deploy_serve_and_log_json(provider, tmp_path, file):
    port = free_port()

    def moved_here(name):
        text = (ROOT / "deploy" / name).read_text().replace("8787", str(port)).replace("0.0.0.0", "127.0.0.1")
        return re.sub(r"/etc/tersec|/var/lib/tersec", str(tmp_path), text)

    (tmp_path / "tersec.toml").write_text(moved_here("tersec.toml") + f'upstream = "{provider.url}"')
    start = re.search(r"(?m)^(CMD |ExecStart=)(.*)", moved_here(file))[2]
    program, *arguments = json.loads(start) if file == "Dockerfile" else start.split()
    health = json.loads(re.search(r"HEALTHCHECK CMD (.*)", moved_here("Dockerfile"))[1])
    assert program == "/usr/local/bin/tersec"
    env = {**os.environ, "TERSEC_TOKEN": TOKEN}
    with subprocess.Popen([*TERSEC, *arguments], env=env, stderr=subprocess.PIPE) as process:
        try:
            wait_until(lambda: subprocess.run(health, capture_output=True, check=False).returncode == 0, 60)
            say_hello(f"http://127.0.0.1:{port}", headers={"x-tersec-token": TOKEN})
        finally:
            process.terminate()
        lines = [json.loads(line) for line in process.stderr]
    assert process.returncode == 0 and all({"timestamp", "level", "message"} <= set(line) for line in lines)
    assert [(line["status"], line["output_tokens"]) for line in lines if "model" in line] == [(200, 10)]


@pytest.mark.skipif(not WITH_BEDROCK, reason="set TERSEC_TEST_BEDROCK to a command that has the `bedrock` feature")
@pytest.mark.parametrize("stream", [False, True])
def test_each_round_to_bedrock_is_signed_anew(provider, tmp_path, monkeypatch, stream):
    for name in [name for name in os.environ if name.startswith("AWS_") and name != "AWS_EC2_METADATA_DISABLED"]:
        monkeypatch.delenv(name)
    (tmp_path / ".aws").mkdir()
    profile = "[default]\naws_access_key_id = {}\naws_secret_access_key = {}\naws_session_token = dummy"
    (tmp_path / ".aws/credentials").write_text(profile.format(*AWS_KEYS))
    monkeypatch.setenv("HOME", str(tmp_path))
    authorizations, verify = [], provider.RequestHandlerClass.reply

    def noting(handler, data):
        authorizations.append(handler.headers["authorization"])
        verify(handler, data)

    monkeypatch.setattr(provider.RequestHandlerClass, "reply", noting)
    with Proxy(provider.url, tmp_path / "data", "--bedrock=eu-west-1", tersec=[WITH_BEDROCK]) as proxy:
        keys = {"aws_access_key": "callers-id", "aws_secret_key": "callers-secret", "aws_region": "eu-west-1"}
        client = anthropic.AnthropicBedrock(base_url=proxy.url, **keys)
        agent = Agent("anthropic", client, stream=stream, model="eu.anthropic.claude-sonnet-5-v1:0")
        provider.script = [["fetch"], ["recall"], ["fetch"], []]
        assert [agent.step()[0] for _ in range(3)] == [["fetch"], ["fetch"], []]
        from_page = httpx2.post(f"{proxy.url}/model/anthropic.x/invoke", json=HELLO, headers={"origin": "null"})
    assert (from_page.status_code, provider.refusals) == (403, [])
    assert [f"Credential={AWS_KEYS[0]}/" in it for it in authorizations] == [True] * 4
    assert "tersec_recall" in json.dumps(provider.bodies[-1]["messages"])
