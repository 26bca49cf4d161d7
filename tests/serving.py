"""`rewardhost serve` as a real process."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request


class Served:
    def __init__(self, config, *options, token="a-token-for-tests", port=0):
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [sys.executable, "-m", "rewardhost.cli", "serve", "--config", config, "--port", port, *options]
        environment = {**os.environ, "REWARDHOST_TOKEN": token}
        self.process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, stderr=self.log, text=True, env=environment
        )
        self.printed = "".join(self.process.stdout.readline() for _ in range(6))
        found = re.search(r"(http://\S+:(\d+))/\?token=(\S+)", self.printed)
        assert found, self.logged()
        self.url, self.base, self.port, self.token = found[0], found[1], int(found[2]), found[3]

    def route(self, name):
        return f"{self.base}/{name}?token={self.token}"

    def ask(self, name, body=None, url=None, headers=()):
        """The status, and the body as JSON if it is that."""
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        try:
            reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                urllib.request.Request(url or self.route(name), data, dict(headers))
            )
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return reply.status, json.load(reply) if "json" in reply.headers["Content-Type"] else reply.read().decode()

    def metric(self, name):
        return float(re.search(rf"^rewardhost_{re.escape(name)} (\S+)$", self.ask("metrics")[1], re.MULTILINE)[1])

    def logged(self):
        return os.pread(self.log.fileno(), 1 << 20, 0).decode()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
            self.process.stdout.close()
            self.log.close()
