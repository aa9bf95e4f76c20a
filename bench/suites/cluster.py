"""Growing from two shards to three, failing over, and what sharding costs in memory."""

import contextlib
import itertools
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import redis

from bench.datasets import COUNTERS, HASHES
from bench.harness import Harness
from bench.programs import BUILD, REDIS, SUANPAN, Program
from bench.results import MILLISECONDS, Row, Sample
from bench.server import NO_SNAPSHOTS, Failure, Server, free_port, pinned, wait_until

SLOTS = 16384
HALF, THIRD = SLOTS // 2, SLOTS // 3
# What the third shard takes from each of the first two.
TAKEN = [range(0, THIRD // 2), range(HALF, HALF + THIRD - THIRD // 2)]
RESHARD_PIPELINE = 1000


def run_tool(*arguments: object) -> None:
    result = subprocess.run([*map(str, arguments)], capture_output=True, text=True)
    if result.returncode != 0:
        raise Failure((result.stdout + result.stderr).strip()[-300:])


class Cluster:
    """Of one program. Its nodes end with `stack`."""

    def __init__(self, harness: Harness, program: Program, stack: contextlib.ExitStack) -> None:
        self.harness, self.program, self.stack = harness, program, stack
        self.folder = Path(stack.enter_context(TemporaryDirectory(prefix="bench-", dir=harness.scratch)))
        self.nodes: list[Server] = []
        self.etcd = "" if program.is_peer else self.start_etcd()

    def start_etcd(self) -> str:
        url, peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        process = self.stack.enter_context(subprocess.Popen(
            ["etcd", "--data-dir", self.folder / "etcd", "--listen-client-urls", url,
             "--advertise-client-urls", url, "--listen-peer-urls", peer_url], stderr=subprocess.DEVNULL))
        self.stack.callback(process.kill)
        return url

    def add(self, shard: str, core: int) -> Server:
        node = Server(self.program, self.folder / str(len(self.nodes)), core, NO_SNAPSHOTS)
        self.stack.callback(node.kill)
        self.nodes.append(node)
        if self.program.is_peer:
            bus = free_port()
            # It syncs this file several times for each slot, which would measure the disk.
            folder = self.stack.enter_context(TemporaryDirectory(dir="/dev/shm"))
            node.start("--cluster-enabled", "yes", "--cluster-port", str(bus),
                       "--cluster-config-file", f"{folder}/nodes.conf",
                       "--cluster-allow-replica-migration", "no")
            node.call("CLUSTER SET-CONFIG-EPOCH", len(self.nodes))
            self.nodes[0].call("CLUSTER MEET", "127.0.0.1", node.port, bus)
        else:
            node.start("--cluster-etcd", self.etcd, "--cluster-shard", shard)
            wait_until(lambda: (info := node.client.info()).get("cluster_leads")
                       or info.get("master_link_status") == "up", "the node to get its role")
        return node

    def order(self, *arguments: str) -> None:
        run_tool(BUILD / "suanpan", "cluster", *arguments, "--etcd", self.etcd)

    def begin(self) -> Server:
        """With one shard."""
        first = self.add("a", self.harness.server_core)
        if self.program.is_peer:
            first.call("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
        else:
            self.order("rebalance")
        self.wait_for_agreement()
        return first

    def wait_for_agreement(self) -> None:
        def agree() -> bool:
            maps = {str(sorted(run[:2] + run[2][:2] for run in node.call("CLUSTER", "SLOTS")))
                    for node in self.nodes}
            wanted = [b"cluster_state:ok", b"cluster_known_nodes:%d\r" % len(self.nodes)]
            return len(maps) == 1 and all(line in node.call("CLUSTER", "INFO")
                                          for node in self.nodes for line in wanted)
        wait_until(agree, "the nodes to agree")

    def migrate(self, slots: range, giver: Server, taker: Server) -> None:
        """A peer's atomic slot migration, until the giver has let go."""
        if self.program.name == REDIS:
            taker.call("CLUSTER", "MIGRATION", "IMPORT", slots[0], slots[-1])
        else:
            giver.call("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", slots[0], slots[-1],
                       "NODE", taker.call("CLUSTER", "MYID"))
        wait_until(lambda: any(run[0] <= slots[0] <= run[1] and run[2][1] == taker.port
                               for run in giver.call("CLUSTER", "SLOTS")), "the slots to move")

    def reshard(self, slots: range, giver: Server, taker: Server) -> None:
        run_tool(*pinned(self.harness.load_core), self.program.path.with_name("redis-cli"), "--cluster",
                 "reshard",
                 f"127.0.0.1:{taker.port}", "--cluster-from", giver.call("CLUSTER", "MYID").decode(),
                 "--cluster-to", taker.call("CLUSTER", "MYID").decode(), "--cluster-slots", len(slots),
                 "--cluster-pipeline", RESHARD_PIPELINE, "--cluster-yes")

    def wait_for_keys(self) -> None:
        wait_until(lambda: sum(node.key_count() for node in self.nodes) == self.harness.rows,
                   "each key to be on one node")

    def settle(self) -> None:
        self.wait_for_keys()
        self.wait_for_agreement()
        for node in self.nodes:
            node.come_to_rest(window_seconds=0.2)


@contextlib.contextmanager
def new_cluster(harness: Harness, program: Program) -> Iterator[Cluster]:
    harness.scratch.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        yield Cluster(harness, program, stack)


def worst_wait(first: Server, stopping: threading.Event) -> float:
    """Of a client that writes to keys all over the slots, and follows MOVED. Any other error is a failure."""
    clients: dict[int, redis.Redis] = {}
    ports = dict.fromkeys((f"probe:{number}" for number in range(30)), first.port)
    worst = 0.0
    for key in itertools.takewhile(lambda _: not stopping.wait(0.001), itertools.cycle(ports)):
        began = time.monotonic()
        while True:
            if ports[key] not in clients:
                clients[ports[key]] = redis.Redis("127.0.0.1", ports[key])
            try:
                clients[ports[key]].set(key, 1, xx=True)
                break
            except redis.ResponseError as error:
                if not str(error).startswith("MOVED"):
                    raise
                ports[key] = int(str(error).rpartition(":")[2])
        worst = max(worst, time.monotonic() - began)
    return worst


def grow(cluster: Cluster) -> Sample:
    """Each timing ends when the givers have dropped the keys."""
    harness, peer = cluster.harness, cluster.program.is_peer
    a = cluster.begin()
    harness.load(a, HASHES, harness.rows)
    b = cluster.add("b", harness.server_core)
    cluster.wait_for_agreement()
    if peer:
        cluster.migrate(range(HALF, SLOTS), a, b)
    else:
        cluster.order("rebalance")
    c = cluster.add("c", harness.load_core)

    def time_moves(move: Callable[[range, Server, Server], None]) -> float:
        began = time.monotonic()
        if peer:
            for slots, giver in zip(TAKEN, (a, b)):
                move(slots, giver, c)
        else:
            cluster.order("rebalance")
        cluster.wait_for_keys()
        if abs(c.key_count() / harness.rows - 1 / 3) > 0.01:
            raise Failure(f"the new shard holds {c.key_count():,} keys")
        return time.monotonic() - began

    cluster.settle()
    stopping = threading.Event()
    with ThreadPoolExecutor() as pool:
        probe = pool.submit(worst_wait, a, stopping)
        try:
            seconds = time_moves(cluster.migrate)
        finally:
            stopping.set()
    sample = {"atomic": seconds, "reshard": seconds, "wait_ms": 1000 * probe.result()}
    if not peer:
        return sample
    for slots, giver in zip(TAKEN, (a, b)):
        cluster.settle()
        cluster.migrate(slots, c, giver)
    cluster.settle()
    return sample | {"reshard": time_moves(cluster.reshard)}


def fail_over(cluster: Cluster) -> Sample:
    primary = cluster.begin()
    replica = cluster.add("a", cluster.harness.load_core)
    primary.call("INCR", "total")
    primary.call("WAIT", 1, 0)

    def takes_writes() -> bool:
        try:
            return bool(replica.call("INCR", "total") == 2)
        except redis.ResponseError:
            return False

    began = time.monotonic()
    primary.kill()
    wait_until(takes_writes, "the replica to take over")
    return {"seconds": time.monotonic() - began}


def spread(cluster: Cluster) -> Sample:
    def bytes_a_row(node: Server) -> float:
        node.come_to_rest(window_seconds=0.2)
        info = node.client.info("everything")
        return float(info["table_bytes"] / info["table_rows"])

    first = cluster.begin()
    cluster.harness.load(first, COUNTERS, cluster.harness.rows)
    whole = bytes_a_row(first)
    for number in range(15):
        cluster.add(f"b{number}", cluster.harness.load_core)
    cluster.order("rebalance")
    return {"whole": whole, "giver": bytes_a_row(first) - whole,
            "taker": bytes_a_row(cluster.nodes[-1]) - whole}


def run(harness: Harness) -> None:
    harness.results.setting = (f"{harness.rows:,} hashes of four counters go from two shards to three, "
                               f"with --cluster-pipeline {RESHARD_PIPELINE} for redis-cli")

    def record(act: Callable[[Cluster], Sample], rows: dict[str, Row], rounds: int) -> None:
        def measure(stand_in: Server) -> Sample:
            with new_cluster(harness, stand_in.program) as cluster:
                return act(cluster)

        if harness.wants(*rows.values()):
            with harness.servers(lambda _: None) as servers:
                outcome = harness.alternate(
                    [server for server in servers if act is grow or server.name == SUANPAN], measure, rounds)
            for figure, row in rows.items():
                harness.record(row, outcome, figure)

    record(grow, {"atomic": Row("Moving a third, beside atomic slot migration", "Seconds", target_ratio=2),
                  "reshard": Row("Moving a third, beside redis-cli --cluster reshard", "Seconds",
                                 target_ratio=10),
                  "wait_ms": Row("A client's worst wait during atomic moves", MILLISECONDS, target_limit=50)},
           1)
    record(fail_over,
           {"seconds": Row("From kill -9 of a primary to the next write", "Seconds", target_limit=5)},
           harness.rounds)
    unit = "More bytes a counter than unsharded"
    record(spread, {"taker": Row("A new one of 16 shards", unit, target_limit=0.7),
                    "giver": Row("The first of 16 shards, which had them all", unit, target_limit=0.7)}, 1)
