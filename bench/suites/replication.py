"""What a replica costs: at its first sync, after each kind of break, and for each write."""

import contextlib
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from typing import Any

from bench.datasets import COUNTERS, HASHES, INCR
from bench.harness import Harness
from bench.programs import SUANPAN
from bench.results import Row, Sample
from bench.server import Server, wait_until

GAP_VALUES, GAP_VALUE_BYTES = 2**14, 2**16
PRIMARY_CPU = "Thousand commands a second of the primary's CPU"


def info(server: Server) -> dict[str, Any]:
    return dict(server.client.info())


def wait_in_step(replica: Server, primary: Server) -> None:
    goal = info(primary)["master_repl_offset"]

    def is_in_step() -> bool:
        state = info(replica)
        return bool(state.get("master_link_status") == "up" and state["slave_repl_offset"] >= goal)

    wait_until(is_in_step, "the replica to catch up", interval_seconds=0.002)


@contextlib.contextmanager
def empty_replica(harness: Harness, primary: Server) -> Iterator[Server]:
    """On the load's core. A peer would wait five seconds for more replicas, which is not its speed."""
    replica = Server(primary.program, primary.folder.parent / "replica", harness.load_core, ())
    if primary.program.is_peer:
        primary.options = (*primary.options, "--repl-diskless-sync-delay", "0")
        primary.call("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    try:
        replica.start()
        yield replica
    finally:
        replica.kill()
        shutil.rmtree(replica.folder.parent)


def follow(replica: Server, primary: Server) -> None:
    replica.call("REPLICAOF", "127.0.0.1", primary.port)
    wait_in_step(replica, primary)


def measure_first_sync(harness: Harness) -> None:
    seconds = Row("First sync", "Seconds", target_ratio=20)
    reusing = Row("First sync, with a snapshot at hand", "Seconds")
    sent = Row("First sync", "Megabytes sent", target_ratio=10)

    def measure(primary: Server) -> Sample:
        with empty_replica(harness, primary) as replica:
            began = time.monotonic()
            follow(replica, primary)
            elapsed = time.monotonic() - began
            replica.expect_keys(harness.rows)
            return {"seconds": elapsed, "bytes": info(replica)["total_net_repl_input_bytes"]}

    if harness.wants(seconds, reusing):
        with harness.loaded(HASHES, harness.rows) as servers:
            outcome = harness.alternate(servers, measure, 1)
            harness.record(seconds, outcome, "seconds")
            own = [server for server in servers if server.name == SUANPAN]
            harness.record(reusing, harness.alternate(own, measure), "seconds")
            harness.record(sent, outcome, "bytes", 1e-6)


def measure_writes(harness: Harness) -> None:
    alone = Row("INCR, pipeline 64, no replica", PRIMARY_CPU, True)
    followed = Row("INCR, pipeline 64, one replica", PRIMARY_CPU, True)
    sent = Row("INCR of a random counter", "Bytes sent", target_ratio=4)
    if not harness.wants(alone, followed, sent):
        return
    rows = harness.rows // 4
    with harness.loaded(COUNTERS, rows) as servers, harness.generator(INCR, "--rows", rows) as generator, \
            contextlib.ExitStack() as stack:
        replicas: dict[str, Server] = {}

        def measure(primary: Server) -> Sample:
            """Until the replica has it all, so that no sending is left out."""
            cpu_before, sent_before = primary.cpu_seconds(), info(primary)["total_net_repl_output_bytes"]
            requests = generator.run(primary, "--pipeline", 64, "--seconds", harness.seconds)["requests"]
            if primary.name in replicas:
                wait_in_step(replicas[primary.name], primary)
            return {"per_cpu_second": requests / (primary.cpu_seconds() - cpu_before),
                    "bytes": (info(primary)["total_net_repl_output_bytes"] - sent_before) / requests}

        def attach(primary: Server) -> Sample:
            replicas[primary.name] = stack.enter_context(empty_replica(harness, primary))
            follow(replicas[primary.name], primary)
            replicas[primary.name].come_to_rest(window_seconds=0.2)
            return {}

        harness.record(alone, harness.alternate(servers, measure), "per_cpu_second", 1e-3)
        harness.alternate(servers, attach, 1)
        outcome = harness.alternate(servers, measure)
        harness.record(followed, outcome, "per_cpu_second", 1e-3)
        harness.record(sent, outcome, "bytes")


def measure_breaks(harness: Harness) -> None:
    def copies(server: Server) -> int:
        return int(info(server)["sync_full"])

    def kill_primary(primary: Server, replica: Server) -> int:
        primary.kill()
        primary.start()
        wait_until(lambda: info(primary)["connected_slaves"], "the replica to return")
        wait_in_step(replica, primary)
        return copies(primary)

    def kill_replica(primary: Server, replica: Server) -> int:
        before = copies(primary)
        replica.kill()
        replica.start("--replicaof", "127.0.0.1", str(primary.port))
        wait_in_step(replica, primary)
        return copies(primary) - before

    def fail_over(primary: Server, replica: Server) -> int:
        primary.call("FAILOVER")
        wait_in_step(primary, replica)
        primary.call("REPLICAOF", "NO", "ONE")
        return copies(replica)

    def leave_gap(primary: Server, replica: Server) -> int:
        assert replica.process
        before = copies(primary)
        replica.process.send_signal(signal.SIGSTOP)
        primary.call("CLIENT", "KILL", "TYPE", "replica")
        harness.send(primary, f"SET filler {{text:{GAP_VALUE_BYTES}}}",
                     ("--rows", 1000, "--ahead", 64, "--connections", 1, "--requests", GAP_VALUES))
        replica.process.send_signal(signal.SIGCONT)
        wait_in_step(replica, primary)
        return copies(primary) - before

    def with_replica(act: Callable[[Server, Server], int]) -> Callable[[Server], Sample]:
        def measure(primary: Server) -> Sample:
            with empty_replica(harness, primary) as replica:
                follow(replica, primary)
                harness.send(primary, INCR, ("--rows", 1000, "--requests", 1000))
                wait_in_step(replica, primary)
                return {"copies": act(primary, replica)}
        return measure

    breaks = {"kill -9 of the primary": kill_primary, "kill -9 of the replica": kill_replica,
              "FAILOVER": fail_over, "a gap of 1 GB": leave_gap}
    with harness.loaded(COUNTERS, 100_000) as servers:
        for name, act in breaks.items():
            if harness.wants(row := Row(f"After {name}", "Full syncs", target_limit=0)):
                harness.record(row, harness.alternate(servers, with_replica(act), 1), "copies")


def run(harness: Harness) -> None:
    harness.results.setting = (f"a first sync of {harness.rows:,} hashes of four counters, and writes to "
                               f"{harness.rows // 4:,} counters")
    measure_first_sync(harness)
    measure_writes(harness)
    measure_breaks(harness)
