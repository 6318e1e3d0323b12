"""`tersec serve` as a process."""

import re
import subprocess
import sys
import threading
from contextlib import contextmanager

TERSEC = [sys.executable, "-m", "tersec"]


class Proxy:
    def __init__(self, upstream, data, *flags):
        command = [*TERSEC, "serve", "--port", "0", "--upstream", upstream, "--data", data, *flags]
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
def redis_server(folder):
    """The path of its socket."""
    socket = folder / "redis.sock"
    command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("ready to accept" in line.lower() for line in server.stdout)
            yield str(socket)
        finally:
            server.terminate()
