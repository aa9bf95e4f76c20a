"""Weibo's 1.6 billion counters on one server: in memory, and then in an eighth of the memory they need."""

import itertools
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import redis

from bench.datasets import INCR
from bench.generator import Generator, Options
from bench.harness import Harness, Outcome
from bench.results import MILLISECONDS, THROUGHPUT, Row, Sample
from bench.server import Failure, Server, wait_until
from bench.suites.cold import GET, from_proc
from bench.suites.replication import empty_replica, info, wait_in_step

ROWS = 1_600_000_000
BASELINE_ROWS = 10_000_000
MAXMEMORY_BYTES = 512 * 2**20  # for ROWS
LEAST_MAXMEMORY_BYTES = 32 * 2**20
KEYS_PER_MSET = 100
REQUESTS_PER_ROUND = 4_000_000
WRITES_PER_SECOND = 100_000
SAMPLE_ROWS = 100_000
BATCH_KEYS = 100
# A prime, so that each repetition falls differently on the server's blocks.
PERIOD_ROWS = 100_003

# For a primary and its replica, and for the requests that are rendered ahead.
MEMORY_BYTES_PER_ROW, MEMORY_BYTES_BESIDES = 6, 1.5e9
# For three snapshots, the log since the oldest, and a replica or the cold files.
DISK_BYTES_PER_ROW, DISK_BYTES_BESIDES = 14, 1e9

SECONDS = "Seconds"
GIGABYTES = "Gigabytes"


def available_memory_bytes() -> int:
    found = re.search(r"^MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text(), re.MULTILINE)
    assert found
    group = Path("/sys/fs/cgroup", Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
    limits = [path.read_text() for folder in (group, *group.parents)
              if (path := folder / "memory.max").exists()]
    return min([1024 * int(found[1]), *(int(limit) for limit in limits if limit.strip() != "max")])


def check_machine(harness: Harness) -> None:
    memory_bytes = harness.rows * MEMORY_BYTES_PER_ROW + MEMORY_BYTES_BESIDES
    disk_bytes = harness.rows * DISK_BYTES_PER_ROW + DISK_BYTES_BESIDES
    if subprocess.check_output(["stat", "--file-system", "--format=%T", harness.scratch]).strip() == b"tmpfs":
        memory_bytes += disk_bytes
    needs = (("available memory", available_memory_bytes(), memory_bytes),
             (f"free disk in {harness.scratch}", shutil.disk_usage(harness.scratch).free, disk_bytes))
    for what, has, needed in needs:
        if has < needed:
            sys.exit(f"{harness.rows:,} counters need {needed / 1e9:.1f} GB of {what}, and there are "
                     f"{has / 1e9:.1f} GB. Use another machine or --scratch, or fewer --rows.")


class Ledger:
    """What a server must hold: the number of counters, their sum, and the values of a sample.

    The counters are a file of steady ids and counts, which the load generator repeats at shifted ids."""

    def __init__(self, path: Path, rows: int) -> None:
        chance = random.Random(1)
        gaps = (1 + int(chance.expovariate(1 / 999.5)) for _ in range(PERIOD_ROWS - 1))
        ids = list(itertools.accumulate(gaps, initial=4_900_000_000_000_000))
        counts = [0 if chance.random() < 0.6 else int(chance.paretovariate(0.7)) for _ in ids]
        path.write_text("id,count\n" + "".join(f"{id},{count}\n" for id, count in zip(ids, counts)))
        self.path = path
        self.rows = rows
        self.total = rows // PERIOD_ROWS * sum(counts) + sum(counts[:rows % PERIOD_ROWS])

        shift = ids[-1] - ids[0] + 1
        picks = [0, rows - 1, *chance.sample(range(rows), min(rows, SAMPLE_ROWS))]
        self.sample = {f"likes:{ids[line] + repetition * shift}": counts[line]
                       for repetition, line in (divmod(row, PERIOD_ROWS) for row in picks)}

    def batches(self) -> list[list[str]]:
        keys = list(self.sample)
        return [keys[start:start + BATCH_KEYS] for start in range(0, len(keys), BATCH_KEYS)]

    def read(self, server: Server, keys: list[str]) -> Iterator[tuple[str, int]]:
        for key, value in zip(keys, server.client.mget(keys)):
            if value is None:
                raise Failure(f"{key} is missing")
            yield key, int(value)

    def check(self, server: Server) -> None:
        server.expect_keys(self.rows)
        for key, value in (pair for keys in self.batches() for pair in self.read(server, keys)):
            if value != self.sample[key]:
                raise Failure(f"{key} is {value}, not {self.sample[key]}")
        count, total = server.call("TABLE", "QUERY", "likes:*", "COUNT", "SUM", "value")
        if (count, total) != (self.rows, self.total):
            raise Failure(f"{count:,} counters add up to {total:,}, not {self.rows:,} to {self.total:,}")

    def note_increments(self, server: Server, count: float) -> None:
        """For the load generator's, of which only the number is known."""
        self.total += int(count)
        for keys in self.batches():
            self.sample.update(self.read(server, keys))

    def increment_until_killed(self, server: Server) -> list[str]:
        """Returns the keys of the increments that were sent and not acknowledged."""
        assert server.process
        threading.Timer(1, server.process.kill).start()
        for keys in itertools.cycle(self.batches()):
            pipeline = server.client.pipeline(transaction=False)
            for key in keys:
                pipeline.incr(key)
            try:
                pipeline.execute()
            except redis.ConnectionError:
                break
            self.sample.update((key, self.sample[key] + 1) for key in keys)
            self.total += len(keys)
        return keys

    def settle(self, server: Server, unacknowledged: list[str]) -> None:
        for key, value in self.read(server, unacknowledged):
            if value == self.sample[key] + 1:
                self.sample[key] += 1
                self.total += 1


def let_snapshot_end(server: Server) -> None:
    wait_until(lambda: not server.persistence()["rdb_bgsave_in_progress"], "a snapshot to end", 0.1)


def take_snapshot(server: Server) -> float:
    """Returns how long it took, after any that the server had begun by itself."""
    let_snapshot_end(server)
    began = time.monotonic()
    server.snapshot()
    return time.monotonic() - began


def start_again(server: Server) -> float:
    server.kill()
    began = time.monotonic()
    server.start()
    return time.monotonic() - began


class Scenario:
    """Each step leaves the server to the next, and fails unless that holds what the ledger says."""

    def __init__(self, harness: Harness, server: Server, ledger: Ledger) -> None:
        self.harness = harness
        self.server = server
        self.ledger = ledger
        self.seeds = itertools.count(1)

    def step(self, measure: Callable[[Server], Sample], *rows: tuple[Row, str]) -> None:
        def checked(server: Server) -> Sample:
            sample = measure(server)
            self.ledger.check(server)
            return sample

        outcome = self.harness.alternate([self.server], checked, 1)
        for row, figure in rows:
            self.harness.record(row, outcome, figure, 1e-9 if row.unit == GIGABYTES else 1)

    def data(self, rows: int) -> Options:
        return "--csv", str(self.ledger.path), "--rows", rows

    def generator(self, command: str, rows: int, ahead: int = 0) -> Generator:
        """Each has keys of its own."""
        return self.harness.generator(command, *self.data(rows), "--order", "random", "--ahead", ahead,
                                      "--seed", next(self.seeds))

    def fill(self, server: Server, rows: int) -> Sample:
        return self.harness.send(server, f"MSET {{repeat:{KEYS_PER_MSET}}} likes:{{id}} {{column:1}}",
                                 (*self.data(rows), "--load", "--pipeline", 100))

    def load(self, server: Server) -> Sample:
        sample = self.fill(server, self.ledger.rows)
        let_snapshot_end(server)
        server.come_to_rest(window_seconds=0.2)
        return sample | {"resident": server.resident_bytes(), "peak": peak_bytes(server)}

    def note(self, command: str, outcome: Outcome) -> None:
        if command == INCR and (samples := outcome.rounds.get(self.server.name)):
            self.ledger.note_increments(self.server, sum(sample["requests"] for sample in samples))

    def compare_speed(self, baseline: Server, baseline_rows: int, name: str, command: str) -> None:
        """No request is sent twice, so none finds its row in the processor's cache for that reason."""
        def measure(server: Server) -> Sample:
            generator = small if server is baseline else large
            return generator.run(server, "--pipeline", 64, "--requests", REQUESTS_PER_ROUND)

        ahead = self.harness.rounds * REQUESTS_PER_ROUND
        with self.generator(command, self.ledger.rows, ahead) as large, \
                self.generator(command, baseline_rows, ahead) as small:
            both = self.harness.alternate([self.server, baseline], measure)
        self.note(command, both)

        def part(server: Server) -> Outcome:
            if server.name in both.failures:
                return Outcome(failures={self.server.name: both.failures[server.name]})
            return Outcome({self.server.name: both.rounds[server.name]})

        for server, rows in ((baseline, baseline_rows), (self.server, self.ledger.rows)):
            self.harness.record(Row(f"{name} among {rows:,}, pipeline 64", THROUGHPUT, True), part(server),
                                "per_second", 1e-3)
        if not both.failures:
            losses = [{"loss": 1 - own["per_second"] / other["per_second"]}
                      for own, other in zip(both.rounds[self.server.name], both.rounds[baseline.name])]
            self.harness.record(Row(name, f"Percent slower than among {baseline_rows:,}", target_limit=40),
                                Outcome({self.server.name: losses}), "loss", 100)

    def compare_speeds(self) -> None:
        rows = min(BASELINE_ROWS, self.ledger.rows)
        with self.harness.servers(lambda server: self.fill(server, rows)) as (baseline,):
            baseline.name = "baseline"
            self.compare_speed(baseline, rows, "GET", GET)
            self.compare_speed(baseline, rows, "INCR", INCR)

    def snapshot_under_load(self, server: Server) -> Sample:
        let_snapshot_end(server)
        with self.generator(INCR, self.ledger.rows) as writer, self.harness.awake(), \
                writer.in_background(server, "--rate", WRITES_PER_SECOND, "--pipeline", 16) as writes:
            seconds = take_snapshot(server)
        self.ledger.note_increments(server, writes["requests"])
        size = max(server.folder.glob("snapshot-*.snap")).stat().st_size
        return writes | {"seconds": seconds, "size": size, "peak": peak_bytes(server)}

    def crash(self, server: Server) -> Sample:
        unacknowledged = self.ledger.increment_until_killed(server)
        seconds = start_again(server)
        self.ledger.settle(server, unacknowledged)
        return {"seconds": seconds, "resident": server.resident_bytes(), "peak": peak_bytes(server)}

    def sync_replica(self, server: Server) -> Sample:
        with empty_replica(self.harness, server) as replica:
            began = time.monotonic()
            replica.call("REPLICAOF", "127.0.0.1", server.port)
            # Seldom, since this shares the replica's core.
            wait_until(lambda: info(replica)["master_link_status"] == "up", "the replica's copy", 0.1)
            wait_in_step(replica, server)
            seconds = time.monotonic() - began
            self.ledger.check(replica)
            return {"seconds": seconds, "resident": replica.resident_bytes()}

    def run_in_memory(self) -> None:
        most_gigabytes = 5 if self.ledger.rows == ROWS else None
        self.step(self.load, (Row("Load over the network", SECONDS), "seconds"),
                  (Row("Resident after loading", GIGABYTES, target_limit=most_gigabytes), "resident"))
        self.compare_speeds()
        self.step(self.snapshot_under_load, (Row("Snapshot under load", SECONDS), "seconds"),
                  (Row("Resident at the peak, after increments and snapshots", GIGABYTES,
                       target_limit=most_gigabytes), "peak"),
                  (Row("The snapshot's file", GIGABYTES), "size"),
                  (Row("p99.9 during the snapshot", MILLISECONDS), "p999_ms"),
                  (Row("Worst wait during the snapshot", MILLISECONDS), "worst_ms"))
        self.step(self.crash, (Row("Restart after kill -9", SECONDS, target_limit=15), "seconds"),
                  (Row("Resident after the restart", GIGABYTES, target_limit=most_gigabytes), "resident"))
        self.step(self.sync_replica, (Row("First sync of a replica", SECONDS), "seconds"))

    def measure_cold_speed(self, name: str, command: str) -> None:
        with self.generator(command, self.ledger.rows) as generator:
            outcome = self.harness.alternate([self.server], lambda server: generator.run(
                server, "--pipeline", 16, "--seconds", self.harness.seconds))
        self.note(command, outcome)
        self.harness.record(Row(f"{name} under maxmemory, pipeline 16", THROUGHPUT, True), outcome,
                            "per_second", 1e-3)

    def run_under_limit(self, maxmemory: int) -> None:
        def start_small(server: Server) -> Sample:
            server.options = ("--maxmemory", str(maxmemory))
            return {"seconds": start_again(server)}

        def save(server: Server) -> Sample:
            return {"seconds": take_snapshot(server), "resident": server.resident_bytes(),
                    "peak": peak_bytes(server)}

        limit = 1.05 * maxmemory / 1e9
        self.step(start_small, (Row("First start under maxmemory, spilling", SECONDS), "seconds"))
        self.measure_cold_speed("GET", GET)
        self.measure_cold_speed("INCR", INCR)
        self.step(save, (Row("Snapshot under maxmemory", SECONDS), "seconds"),
                  (Row("Resident under maxmemory", GIGABYTES, target_limit=limit), "resident"),
                  (Row("Resident under maxmemory, at the peak", GIGABYTES, target_limit=limit), "peak"))
        self.step(self.crash,
                  (Row("Restart after kill -9 under maxmemory", SECONDS, target_limit=15), "seconds"))


def peak_bytes(server: Server) -> int:
    return 1024 * from_proc(server, "status", "VmHWM")


def run(harness: Harness) -> None:
    harness.scratch.mkdir(parents=True, exist_ok=True)
    check_machine(harness)
    rows = harness.rows // KEYS_PER_MSET * KEYS_PER_MSET
    maxmemory = max(MAXMEMORY_BYTES * rows // ROWS, LEAST_MAXMEMORY_BYTES)
    harness.results.setting = f"{rows:,} counters, and then a maxmemory of {maxmemory / 2**20:.0f} MB"
    with tempfile.TemporaryDirectory(prefix="bench-", dir=harness.scratch) as folder, \
            harness.servers(lambda _: None) as (server,):
        scenario = Scenario(harness, server, Ledger(Path(folder, "counters.csv"), rows))
        scenario.run_in_memory()
        scenario.run_under_limit(maxmemory)
