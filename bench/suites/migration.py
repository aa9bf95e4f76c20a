"""Taking data over from Redis, by its dump and as its replica, and giving it back."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.datasets import COUNTERS, HASHES, INCR, TEXTS, Dataset
from bench.harness import Harness
from bench.programs import REDIS, Program
from bench.results import MILLISECONDS, Row, Sample
from bench.server import Server, pinned
from bench.suites.replication import follow, wait_in_step

DATASETS = {"counters": COUNTERS, "hashes of four counters": HASHES, "ordinary keys": TEXTS}
KEYS = "Million keys a second"
PINGS_PER_SECOND = 5000


@contextlib.contextmanager
def source(harness: Harness, dataset: Dataset) -> Iterator[Server]:
    """Debian's Redis, whose files all three servers read, on the load's core."""
    harness.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=harness.scratch) as folder:
        server = Server(Program(REDIS, Path("/usr/bin/redis-server")), Path(folder), harness.load_core, ())
        try:
            server.start("--appendonly", "no", "--repl-diskless-sync-delay", "0",
                         "--client-output-buffer-limit", "replica 0 0 0")
            harness.load(server, dataset, harness.rows)
            yield server
        finally:
            server.kill()


def start_afresh(server: Server, dump: Path | None = None) -> float:
    """Returns the seconds that the start took. With its log on, a peer would ignore the dump."""
    server.kill()
    shutil.rmtree(server.folder)
    server.folder.mkdir()
    if dump:
        os.link(dump, server.folder / dump.name)
    began = time.monotonic()
    server.start(*(("--appendonly", "no", "--repl-diskless-sync-delay", "0") if server.program.is_peer
                   else ()))
    return time.monotonic() - began


def measure_start(harness: Harness, name: str, redis: Server, servers: list[Server]) -> None:
    speed = Row(f"Start on a dump, {name}", KEYS, True, 1)
    memory = Row(f"Start on a dump, {name}", "Megabytes resident at the peak")

    def measure(server: Server) -> Sample:
        seconds = start_afresh(server, redis.folder / "dump.rdb")
        status = Path(f"/proc/{server.pid}/status").read_text()
        server.expect_keys(harness.rows)
        return {"per_second": harness.rows / seconds, "peak_kb": int(status.split("VmHWM:")[1].split()[0])}

    redis.call("SAVE")
    outcome = harness.alternate(servers, measure)
    harness.record(speed, outcome, "per_second", 1e-6)
    harness.record(memory, outcome, "peak_kb", 1 / 1024)


def measure_export(harness: Harness, servers: list[Server]) -> None:
    def measure(server: Server) -> Sample:
        with harness.generator("PING", "--connections", 1, "--rate", PINGS_PER_SECOND) as pings, \
                pings.in_background(server) as waits:
            began = time.monotonic()
            subprocess.run([*pinned(harness.load_core), "chrt", "--idle", "0", "redis-cli", "-p",
                            str(server.port), "--rdb", server.folder.parent / "export.rdb"],
                           check=True, capture_output=True)
            seconds = time.monotonic() - began
        return {"per_second": harness.rows / seconds, "worst_ms": waits["worst_ms"]}

    outcome = harness.alternate(servers, measure)
    harness.record(Row("redis-cli --rdb, counters", KEYS, True), outcome, "per_second", 1e-6)
    harness.record(Row("Others' worst wait during redis-cli --rdb", MILLISECONDS), outcome, "worst_ms")


def measure_following(harness: Harness, redis: Server, servers: list[Server]) -> None:
    def measure(server: Server) -> Sample:
        start_afresh(server)
        began = time.monotonic()
        follow(server, redis)
        seconds = time.monotonic() - began
        server.expect_keys(harness.rows)
        server.come_to_rest(window_seconds=0.1)
        cpu_before = server.cpu_seconds()
        writes = harness.send(redis, INCR,
                              ("--rows", harness.rows, "--pipeline", 64, "--seconds", harness.seconds))
        wait_in_step(server, redis)
        cpu_seconds = server.cpu_seconds() - cpu_before
        server.call("REPLICAOF", "NO", "ONE")
        return {"per_second": harness.rows / seconds, "cpu_ns": 1e9 * cpu_seconds / writes["requests"]}

    outcome = harness.alternate(servers, measure, 1)
    harness.record(Row("First sync from Redis, counters", KEYS, True), outcome, "per_second", 1e-6)
    harness.record(Row("Following Redis, INCR", "Nanoseconds of the replica's CPU"), outcome, "cpu_ns")


def run(harness: Harness) -> None:
    harness.results.setting = f"{harness.rows:,} keys, from Debian's Redis, {harness.rounds} rounds"
    for name, dataset in DATASETS.items():
        with source(harness, dataset) as redis, harness.servers(lambda server: None) as servers:
            measure_start(harness, name, redis, servers)
            if dataset is COUNTERS:
                measure_export(harness, servers)
                measure_following(harness, redis, servers)
