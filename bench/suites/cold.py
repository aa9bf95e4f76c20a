"""Ten times more counters than fit in memory, beside Kvrocks."""

import contextlib
import os
import re
import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from bench.datasets import COUNTERS, INCR
from bench.generator import Generator
from bench.harness import FAILURES, Harness, Outcome, explain
from bench.programs import KVROCKS, Program, install_peer
from bench.results import MILLISECONDS, THROUGHPUT, Row, Sample
from bench.server import NO_SNAPSHOTS, Failure, Server, wait_until

GET = "GET likes:{id}"
HOT_GET = "GET views:{id}"
MEGABYTE = 2**20
HOT_BYTES_PER_ROW = 2.5
TIMES_MEMORY = 10
# Kvrocks takes about that many times as long to load a row, and as much disk for it.
KVROCKS_ROWS_DIVISOR = 20
KEYS_PER_MSET = 100
HOT_ROWS = 100_000
HOT_PER_SECOND = 5_000
OTHERS_PER_SECOND = 10_000
DROP_SECONDS = 0.1


class Kvrocks(Server):
    def key_count(self) -> int:
        """It counts only on request, in the background. This serves to tell that it is up."""
        self.call("PING")
        return 0

    def compact(self) -> None:
        self.call("COMPACT")
        wait_until(lambda: self.client.info("rocksdb")["is_compacting"] == "no", "Kvrocks to compact", 0.2)


def data_files(server: Server) -> list[Path]:
    return [*server.folder.glob("cold/*.rows"), *server.folder.glob("db/*.sst")]


def drop_from_page_cache(server: Server) -> None:
    for path in data_files(server):
        with contextlib.suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextlib.contextmanager
def uncached(server: Server) -> Iterator[None]:
    """Keeps the server's files out of the page cache."""
    done = threading.Event()

    def keep_dropping() -> None:
        while not done.wait(DROP_SECONDS):
            drop_from_page_cache(server)

    drop_from_page_cache(server)
    dropper = threading.Thread(target=keep_dropping)
    dropper.start()
    try:
        yield
    finally:
        done.set()
        dropper.join()


def from_proc(server: Server, file: str, name: str) -> int:
    found = re.search(rf"^{name}:\s+(\d+)", Path(f"/proc/{server.pid}/{file}").read_text(), re.MULTILINE)
    assert found
    return int(found[1])


def file_reads(server: Server) -> int:
    """A merge reads its file in one piece."""
    cold = {} if server.program.is_peer else server.client.info("cold")
    return int(cold.get("cold_reads", 0) + cold.get("cold_merges", 0))


def prime(generator: Generator, server: Server) -> None:
    """A generator draws the order of its rows at its first request, which takes a while."""
    generator.run(server, "--requests", 50)


class Scenario:
    def __init__(self, harness: Harness, servers: list[Server]) -> None:
        self.harness = harness
        self.servers = servers
        self.own = servers[:1]
        self.maxmemory = 0

    def rows_of(self, server: Server) -> int:
        rows = self.harness.rows // (KVROCKS_ROWS_DIVISOR if server.program.is_peer else 1)
        return max(rows // KEYS_PER_MSET, 1) * KEYS_PER_MSET

    def prepare(self, server: Server) -> None:
        """Suanpan comes first, and Kvrocks gets as much for its caches as that has in all."""
        rows = self.rows_of(server)
        if isinstance(server, Kvrocks):
            share = str(max(self.maxmemory // MEGABYTE // 2, 4))
            server.options = ("--workers", "8", "--rocksdb.block_cache_size", share,
                              "--rocksdb.write_buffer_size", share)
            server.start()
        else:
            server.start()
            self.harness.send(server, "SET views:{id} {count}", ("--load", "--rows", HOT_ROWS))
            self.maxmemory = server.resident_bytes() + int(rows * HOT_BYTES_PER_ROW / TIMES_MEMORY)
            server.call("CONFIG", "SET", "maxmemory", self.maxmemory)
        command = COUNTERS.commands[0].replace("SET", f"MSET {{repeat:{KEYS_PER_MSET}}}")
        self.harness.send(server, command, ("--load", "--rows", rows))
        if isinstance(server, Kvrocks):
            server.compact()
        else:
            server.expect_keys(rows + HOT_ROWS)
        server.come_to_rest(window_seconds=0.2)

    def measure_sizes(self) -> None:
        def measure(server: Server) -> Sample:
            cold = {} if server.program.is_peer else server.client.info("cold")
            if not (rows := cold.get("cold_rows", self.rows_of(server))):
                raise Failure("no row is cold")
            return {"disk": sum(path.stat().st_size for path in data_files(server)) / rows,
                    "memory": cold.get("cold_index_bytes", 0) / rows}

        self.harness.record(Row("Disk for a cold counter", "Bytes a row", target_limit=3),
                            self.harness.alternate(self.servers, measure, 1), "disk")
        self.harness.record(Row("Memory for a cold counter", "Bytes a row", target_limit=0.1),
                            self.harness.alternate(self.own, measure, 1), "memory")

    def generator(self, server: Server, command: str, yielding: bool = False) -> Generator:
        """Rendering as it goes, so that no row comes round again."""
        return self.harness.generator(command, "--rows", self.rows_of(server), "--order", "random",
                                      "--ahead", 0, yielding=yielding)

    def measure_speed(self, name: str, command: str) -> None:
        with contextlib.ExitStack() as stack:
            generators = {server.name: stack.enter_context(self.generator(server, command))
                          for server in self.servers}
            for pipeline in (1, 16):
                def measure(server: Server) -> Sample:
                    prime(generators[server.name], server)
                    reads, read_bytes = file_reads(server), from_proc(server, "io", "read_bytes")
                    with uncached(server):
                        sample = generators[server.name].run(server, "--pipeline", pipeline,
                                                             "--seconds", self.harness.seconds)
                    read_bytes = from_proc(server, "io", "read_bytes") - read_bytes
                    return sample | {"reads": (file_reads(server) - reads) / sample["requests"],
                                     "read_bytes": read_bytes / sample["requests"]}

                title = f"Cold {name}, pipeline {pipeline}"
                speed = Row(title, THROUGHPUT, True, 2)
                if not self.harness.wants(speed):
                    continue
                outcome = self.harness.alternate(self.servers, measure)
                self.harness.record(speed, outcome, "per_second", 1e-3)
                self.harness.record(Row(title, "Kilobytes read a command"), outcome, "read_bytes", 1e-3)
                own = Outcome({name: samples for name, samples in outcome.rounds.items() if name != KVROCKS})
                self.harness.record(Row(title, "Disk reads a command", target_limit=1), own, "reads")

    def measure_hot_latency(self) -> None:
        calm = Row("Hot p99 while others read hot rows", MILLISECONDS)
        mixed = Row("Hot p99 while others read cold rows", MILLISECONDS)
        if not self.harness.wants(calm, mixed):
            return
        with self.harness.generator(HOT_GET, "--rows", HOT_ROWS) as probe, \
                self.harness.generator(HOT_GET, "--rows", HOT_ROWS, yielding=True) as hot_readers, \
                self.generator(self.own[0], GET, yielding=True) as cold_readers:
            def beside(server: Server, readers: Generator) -> float:
                prime(readers, server)
                prime(probe, server)
                with readers.in_background(server, "--rate", OTHERS_PER_SECOND):
                    time.sleep(0.1)
                    sample = probe.run(server, "--rate", HOT_PER_SECOND, "--seconds", self.harness.seconds)
                return sample["p99_ms"]

            def measure(server: Server) -> Sample:
                # Brings the hot rows back, should the load have pushed them out.
                self.harness.send(server, HOT_GET, ("--rows", HOT_ROWS, "--pipeline", 64, "--seconds", 0.5))
                return {"calm": beside(server, hot_readers), "mixed": beside(server, cold_readers)}

            with self.harness.awake():
                outcome = self.harness.alternate(self.own, measure)
        for samples in outcome.rounds.values():
            mixed.target_limit = 1.5 * statistics.median(sample["calm"] for sample in samples)
        self.harness.record(calm, outcome, "calm")
        self.harness.record(mixed, outcome, "mixed")

    def measure_resident(self) -> None:
        def measure(server: Server) -> Sample:
            return {"now": 100 * (server.resident_bytes() / self.maxmemory - 1),
                    "peak": 100 * (1024 * from_proc(server, "status", "VmHWM") / self.maxmemory - 1)}

        outcome, unit = self.harness.alternate(self.own, measure, 1), "Percent above maxmemory"
        self.harness.record(Row("Resident memory at the end", unit, target_limit=5), outcome, "now")
        self.harness.record(Row("Resident memory at its peak", unit, target_limit=5), outcome, "peak")


def find_kvrocks(harness: Harness) -> Program | None:
    if len(harness.programs) == 1:
        return None
    path = os.environ.get("BENCH_KVROCKS") or install_peer(KVROCKS) or shutil.which("kvrocks")
    if not path:
        harness.results.notes.append("Kvrocks was not found: install it, or set BENCH_KVROCKS.")
    return Program(KVROCKS, Path(path)) if path else None


def run(harness: Harness) -> None:
    own, peer = harness.programs[0], find_kvrocks(harness)
    harness.results.servers = {program.name: program.describe() for program in (own, peer) if program}
    harness.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=harness.scratch) as folder, \
            contextlib.ExitStack() as stack:
        servers = [Server(own, Path(folder, own.name), harness.server_core, NO_SNAPSHOTS)]
        servers += [Kvrocks(peer, Path(folder, peer.name), harness.server_core, ())] if peer else []
        scenario = Scenario(harness, servers)
        for server in servers:
            stack.callback(server.kill)
            try:
                scenario.prepare(server)
            except FAILURES as error:
                server.failure = explain(error, server)
        sizes = " and ".join(f"{scenario.rows_of(server):,} in {server.name}" for server in servers)
        harness.results.setting = (f"counters: {sizes}; maxmemory {scenario.maxmemory / MEGABYTE:.0f} MB; "
                                   f"{harness.rounds} rounds")
        scenario.measure_sizes()
        scenario.measure_hot_latency()
        scenario.measure_speed("GET", GET)
        scenario.measure_speed("INCR", INCR)
        scenario.measure_resident()
