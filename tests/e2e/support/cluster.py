"""Clusters of Suanpan nodes on a real etcd, and a client that follows MOVED."""

import binascii
import contextlib
import itertools
import subprocess
import threading
import time
import uuid

import pytest

from .etcd import Etcd
from .replication import info
from .resp import Client, Error, encode, to_bytes
from .runner import Runner
from .wait import wait_until

SLOTS = 16384


def slot_of(key):
    key = to_bytes(key)
    tag = key.partition(b"{")[2].partition(b"}")
    return binascii.crc_hqx(tag[0] if tag[0] and tag[1] else key, 0) % SLOTS


class Cluster(Runner):
    def __init__(self, etcd, new_server, run_tool, build, options):
        self.etcd = etcd
        self.name = uuid.uuid4().hex
        self.nodes = {}  # by shard
        self.options = options
        self.flags = ["--etcd", etcd.urls, "--cluster-name", self.name]
        self._new_server, self._run_tool, self._build = new_server, run_tool, build

    def node_options(self, shard, etcd_urls=None):
        return ["--cluster-etcd", etcd_urls or self.etcd.urls, "--cluster-name", self.name,
                "--cluster-shard", shard, *self.options]

    def add(self, shard, *options, etcd_urls=None, behind=None):
        """Starts a node, and returns once it has its role. `behind` is a relay that is to lead to it."""
        node = self._new_server(*self.node_options(shard, etcd_urls), *options)
        if behind:
            behind.target = node
        self.nodes.setdefault(shard, []).append(node.start())
        if self.primary(shard) is not node:
            wait_until(lambda: info(node).get("master_link_status") == "up", "the node follows its primary")
        return node

    def form(self, **shards):
        """form(a=2, b=1) starts that many nodes for each shard, and gives out the slots."""
        for shard, count in shards.items():
            for _ in range(count):
                self.add(shard)
        self.succeed("rebalance")
        return self

    def primary(self, shard):
        def find():
            return next((node for node in self.nodes[shard]
                         if node.process and info(node)["cluster_leads"] == "1"), None)
        return wait_until(find, f"{shard} has a primary")

    def replica(self, shard):
        primary = self.primary(shard)
        return next(node for node in self.nodes[shard] if node is not primary)

    def run(self, *arguments, **keywords):
        return self._run_tool("cluster", *arguments, *self.flags, **keywords)

    @contextlib.contextmanager
    def running(self, *arguments):
        """The tool in the background, which is killed at the end of the block."""
        with subprocess.Popen([self._build / "suanpan", "cluster", *map(str, [*arguments, *self.flags])],
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def client(self):
        return Router([node.address for nodes in self.nodes.values() for node in nodes])

    def sizes(self):
        return {shard: self.primary(shard).client()("DBSIZE") for shard in self.nodes}


class Router:
    """Sends each command to the owner of its first argument. It follows MOVED, and nothing else."""

    def __init__(self, addresses, timeout=None):
        self.addresses = itertools.cycle(addresses)
        self.redirections = 0
        self._timeout = timeout
        self._owners = {}
        self._clients = {}
        self._fallback = next(self.addresses)

    def __call__(self, *command):
        return self.pipeline([command])[0]

    def pipeline(self, commands):
        commands = list(commands)
        replies, waiting = [None] * len(commands), range(len(commands))
        for _ in range(5):
            batches = {}
            for index in waiting:
                batches.setdefault(self._owners.get(slot_of(commands[index][1]), self._fallback),
                                   []).append(index)
            waiting = []
            for address, indexes in batches.items():
                client = self._client(address)
                client.send(b"".join(encode(*commands[index]) for index in indexes))
                for index in indexes:
                    replies[index] = reply = client.read()
                    if isinstance(reply, Error) and reply.code == "MOVED":
                        _, slot, place = reply.text.split()
                        self._owners[int(slot)] = place.split(":")[0], int(place.split(":")[1])
                        self.redirections += 1
                        waiting.append(index)
        return replies

    def load(self, commands):
        replies = self.pipeline(commands)
        assert not [reply for reply in replies if isinstance(reply, Error)]
        return replies

    def forget(self):
        """After a fault: starts again from another node."""
        self.close()
        self._owners.clear()
        self._fallback = next(self.addresses)

    def close(self):
        while self._clients:
            self._clients.popitem()[1].close()

    def _client(self, address):
        if address not in self._clients:
            self._clients[address] = Client(address)
            if self._timeout:
                self._clients[address].socket.settimeout(self._timeout)
        return self._clients[address]


class Incrementer(threading.Thread):
    """Increments counters in turn, and knows of each how often that was acknowledged, or is in doubt."""

    def __init__(self, cluster, prefix, counters=50, timeout=None):
        super().__init__(daemon=True)
        self.router = Router([node.address for nodes in cluster.nodes.values() for node in nodes], timeout)
        self.acknowledged = dict.fromkeys((f"{prefix}:{number}" for number in range(counters)), 0)
        self.in_doubt = dict(self.acknowledged)
        self.errors = []
        self._stopping = threading.Event()
        self.start()

    def run(self):
        for key in itertools.takewhile(lambda _: not self._stopping.is_set(),
                                       itertools.cycle(self.acknowledged)):
            try:
                reply = self.router("INCR", key)
            except OSError as error:
                reply = Error(f"{error!r} may or may not take effect")
            if isinstance(reply, Error):
                self.errors.append(reply)
                self.in_doubt[key] += "may or may not" in reply.text
                self.router.forget()
            else:
                self.acknowledged[key] += 1
            time.sleep(0.005 if isinstance(reply, Error) else 0.0005)

    def wait_for_a_lap(self):
        before = dict(self.acknowledged)
        wait_until(lambda: all(self.acknowledged[key] > before[key] for key in before),
                   "every counter has risen")

    def check(self, cluster):
        """Stops, and finds no increment lost or doubled."""
        self.wait_for_a_lap()
        self._stopping.set()
        self.join()
        self.router.close()
        with contextlib.closing(cluster.client()) as router:
            def read():
                replies = router.pipeline(("GET", key) for key in self.acknowledged)
                return not any(isinstance(reply, Error) for reply in replies) and replies
            for key, value in zip(self.acknowledged, wait_until(read, "every counter can be read")):
                assert 0 <= int(value) - self.acknowledged[key] <= self.in_doubt[key], key


@pytest.fixture(scope="session")
def shared_etcd(tmp_path_factory):
    with contextlib.closing(Etcd(tmp_path_factory.mktemp("etcd"))) as etcd:
        yield etcd.start()


@pytest.fixture
def new_etcd(tmp_path):
    """For a test that does things to it. Ask for it before any server, so that it outlives them."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **keywords: stack.enter_context(contextlib.closing(
            Etcd(tmp_path / f"etcd-{next(numbers)}", *arguments, **keywords))).start()


@pytest.fixture
def new_cluster(request, new_etcd, new_server, run_tool, build):
    """new_cluster("--name", value, ..., etcd=None) has no nodes yet. Leases are long unless one is given."""
    def make(*options, etcd=None):
        return Cluster(etcd or request.getfixturevalue("shared_etcd"), new_server, run_tool, build,
                       ["--cluster-lease", 30, *options])
    return make
