"""`tersec serve` as a process."""

import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

TERSEC = [sys.executable, "-m", "tersec"]


class Proxy:
    def __init__(self, upstream, data, *flags, tersec=TERSEC):
        command = [*tersec, "serve", "--port", "0", "--upstream", upstream, "--data", data, *flags]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.log = [self.process.stderr.readline()]
        # Warnings about the data folder come first.
        while "warning" in self.log[-1]:
            self.log.append(self.process.stderr.readline())
        self.url = "http://127.0.0.1:" + re.search(r"listening on http://\S+:(\d+)", self.log[-1])[1]
        self.reader = threading.Thread(target=lambda: [self.log.append(line) for line in self.process.stderr])
        self.reader.start()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(20) == 0
        self.reader.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.reader.join()


@contextmanager
def redis_server(folder, *options):
    """The path of its socket."""
    path = folder / "redis.sock"
    command = ["redis-server", "--port", "0", "--unixsocket", path, "--save", "", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("ready to accept" in line.lower() for line in server.stdout)
            yield str(path)
        finally:
            server.terminate()


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def certificates(folder):
    """The files of an authority, and of a certificate for this machine that it has signed, with its key."""
    make = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    leaf = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    for name, more in [("ca", []), ("own", [*leaf, "-addext", "basicConstraints=CA:FALSE"])]:
        files = ["-subj", f"/CN={name}", "-out", f"{name}.pem", "-keyout", f"{name}.key"]
        subprocess.run([*make, *files, *more], cwd=folder, check=True, capture_output=True)
    return [str(folder / name) for name in ("ca.pem", "own.pem", "own.key")]
