"""Real etcd processes on loopback."""

import base64
import json
import signal
import subprocess
import urllib.request

from .server import HOST, reserve_port
from .wait import PATIENCE_SECONDS, wait_until


class Member:
    def __init__(self, folder, scheme):
        self.folder = folder
        self._reservations = reserve_port(), reserve_port()
        self.address = self._reservations[0].getsockname()
        self.url = f"{scheme}://{HOST}:{self.address[1]}"
        self.peer_url = f"http://{HOST}:{self._reservations[1].getsockname()[1]}"
        self.arguments = []
        self.process = None

    def spawn(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "output.txt").open("ab") as output:
            self.process = subprocess.Popen(["etcd", *map(str, self.arguments)], stdin=subprocess.DEVNULL,
                                            stdout=output, stderr=output)

    def kill(self):
        if self.process:
            self.process.send_signal(signal.SIGKILL)
            self.process.wait(PATIENCE_SECONDS)
        self.process = None

    def close(self):
        self.kill()
        for reservation in self._reservations:
            reservation.close()


class Etcd:
    """Its elections are quick, which also lets it grant leases of one second."""

    def __init__(self, folder, count=1, options=(), context=None):
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
        self.members = [Member(folder / f"member-{number}", "https" if context else "http")
                        for number in range(count)]
        self.urls = ",".join(member.url for member in self.members)
        everyone = ",".join(f"{member.folder.name}={member.peer_url}" for member in self.members)
        for member in self.members:
            member.arguments = [
                "--name", member.folder.name, "--data-dir", member.folder / "data", "--initial-cluster",
                everyone,
                "--listen-client-urls", member.url, "--advertise-client-urls", member.url,
                "--listen-peer-urls", member.peer_url, "--initial-advertise-peer-urls", member.peer_url,
                "--heartbeat-interval", 30, "--election-timeout", 300 if count > 1 else 150, *options]

    def start(self):
        for member in self.members:
            if not member.process:
                member.spawn()
        wait_until(self._answers, "etcd answers")
        return self

    def kill(self):
        for member in self.members:
            member.kill()

    def close(self):
        for member in self.members:
            member.close()

    def call(self, path, **request):
        with self._opener.open(f"{self.members[0].url}/v3/{path}", json.dumps(request).encode(),
                               2) as response:
            return json.load(response)

    def put(self, key, value):
        self.call("kv/put", key=encoded(key), value=encoded(value))

    def get(self, key):
        (entry,) = self.call("kv/range", key=encoded(key))["kvs"]
        return base64.b64decode(entry["value"]).decode()

    def _answers(self):
        try:
            return self.call("kv/range", key=encoded("any"))
        except OSError as error:
            return getattr(error, "code", 0) in (400, 401)  # it wants a login


def encoded(text):
    return base64.b64encode(text.encode()).decode()
