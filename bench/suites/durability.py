"""What a snapshot costs while writes go on, and how long a restart takes."""

import contextlib
import itertools
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bench.datasets import COUNTERS, INCR, SET_TEXT, TEXTS, Dataset
from bench.generator import Generator
from bench.harness import Harness, Outcome
from bench.programs import SUANPAN
from bench.results import MILLISECONDS, Row, Sample
from bench.server import NO_SNAPSHOTS, SETTLE_SECONDS, Failure, Server

WRITES_PER_SECOND = 100_000
# One at a time, that many would saturate a core before any snapshot began.
WRITE_PIPELINE = 16
# A paced snapshot gets the rate at which the data's resident bytes would take this long.
PACED_SECONDS = 8
SAMPLES_PER_SECOND = 10
MEGABYTE = 2**20

EXTRA_MEMORY = "Extra megabytes"
RECORDS = "Million records a second"

Progress = list[tuple[float, dict[str, Any]]]  # times, and what INFO said then


@dataclass(frozen=True)
class Workload:
    name: str
    dataset: Dataset
    write_command: str
    restart_target: float


WORKLOADS = (Workload("counters", COUNTERS, INCR, 50), Workload("ordinary keys", TEXTS, SET_TEXT, 2))


class Scenario:
    """All rows for one data set, from one load."""

    def __init__(self, harness: Harness, workload: Workload, writer: Generator) -> None:
        self.harness = harness
        self.writer = writer
        name = workload.name
        self.log_restart = Row(f"Restart from the log alone, {name}", RECORDS, True, 2)
        self.snapshot_restart = Row(f"Restart from a snapshot, {name}", RECORDS, True,
                                    workload.restart_target)
        self.memory = Row(f"Memory during a snapshot, {name}", EXTRA_MEMORY)
        self.paced_memory = Row(f"Memory during a paced snapshot, {name}", EXTRA_MEMORY)
        self.pace = Row(f"Pace of a snapshot, {name}", "Percent off in the worst second", target_limit=10)
        self.calm_tail = Row(f"p99.9 without a snapshot, {name}", MILLISECONDS)
        self.tail = Row(f"p99.9 during a snapshot, {name}", MILLISECONDS)
        self.calm_worst = Row(f"Worst wait without a snapshot, {name}", MILLISECONDS)
        self.worst = Row(f"Worst wait during a snapshot, {name}", MILLISECONDS, target_limit=5)

        # In this order: the log must be replayed before any snapshot exists, and peers end without theirs.
        self.steps = (
            (self.measure_log_restart, (self.log_restart,)),
            (self.measure_memory, (self.memory,)),
            (self.measure_latency, (self.calm_tail, self.tail, self.calm_worst, self.worst)),
            (self.measure_pace, (self.paced_memory, self.pace)),
            (self.measure_snapshot_restart, (self.snapshot_restart,)),
        )

    def restart(self, server: Server, *options: str) -> Sample:
        server.kill()
        began = time.monotonic()
        server.start(*options)
        seconds = time.monotonic() - began
        server.expect_keys(self.harness.rows)
        return {"seconds": seconds, "per_second": self.harness.rows / seconds}

    def measure_log_restart(self, servers: list[Server]) -> None:
        time.sleep(SETTLE_SECONDS)
        outcome = self.harness.alternate(servers, self.restart)
        self.harness.record(self.log_restart, outcome, "per_second", 1e-6)

    def measure_snapshot_restart(self, servers: list[Server]) -> None:
        saved: set[str] = set()

        def measure(server: Server) -> Sample:
            if server.name not in saved:
                server.snapshot()
                saved.add(server.name)
            # With its log on, a peer would replay that and ignore the snapshot.
            return self.restart(server, *(("--appendonly", "no") if server.program.is_peer else ()))

        outcome = self.harness.alternate(servers, measure)
        self.harness.record(self.snapshot_restart, outcome, "per_second", 1e-6)

    @contextlib.contextmanager
    def steady_writes(self, server: Server) -> Iterator[Sample]:
        with self.writer.in_background(server) as sample:
            yield sample
        if sample["per_second"] < 0.95 * WRITES_PER_SECOND:
            raise Failure(f"only {sample['per_second']:,.0f} writes a second were answered")

    def watch_snapshot(self, server: Server, interval_seconds: float) -> tuple[Sample, Progress]:
        """The memory that a snapshot takes at its peak, and its progress."""
        progress: Progress = []
        with self.steady_writes(server):
            time.sleep(self.harness.seconds / 2)
            before = peak = server.resident_bytes()
            for info in server.snapshot_progress(interval_seconds):
                progress.append((time.monotonic(), info))
                peak = max(peak, server.resident_bytes() + server.forked_bytes())
            peak = max(peak, server.resident_bytes())
        return {"extra": peak - before, "resident": before, "percent": 100 * (peak / before - 1)}, progress

    def measure_memory(self, servers: list[Server]) -> None:
        outcome = self.harness.alternate(servers, lambda server: self.watch_snapshot(server, 0.02)[0], 1)
        self.record_memory(self.memory, outcome)

    def record_memory(self, row: Row, outcome: Outcome) -> None:
        for sample in outcome.rounds.get(SUANPAN, []):
            row.target_limit = max(8, 0.02 * sample["resident"] / MEGABYTE)
        self.harness.record(row, outcome, "extra", 1 / MEGABYTE)

    def measure_latency(self, servers: list[Server]) -> None:
        """Apart from memory, since reading that stalls the server."""
        def measure(server: Server) -> Sample:
            with self.steady_writes(server) as calm:
                end = time.monotonic() + self.harness.seconds
                # Asked as often as in a snapshot, so that both bear the cost of being watched.
                while server.persistence() and time.monotonic() < end:
                    time.sleep(0.02)
            with self.steady_writes(server) as busy:
                # A small snapshot is over too soon to have a 99.9th percentile, so it is repeated.
                end = time.monotonic() + self.harness.seconds
                while time.monotonic() < end:
                    server.snapshot()
            return {key: busy[key] for key in ("p999_ms", "worst_ms")} | {
                f"calm_{key}": value for key, value in calm.items()}

        with self.harness.awake():
            outcome = self.harness.alternate(servers, measure)
        if samples := outcome.rounds.get(SUANPAN):
            self.tail.target_limit = 1.5 * statistics.median(sample["calm_p999_ms"] for sample in samples)
        self.harness.record(self.calm_tail, outcome, "calm_p999_ms")
        self.harness.record(self.tail, outcome, "p999_ms")
        self.harness.record(self.calm_worst, outcome, "calm_worst_ms", summary=max)
        self.harness.record(self.worst, outcome, "worst_ms", summary=max)

    def measure_pace(self, servers: list[Server]) -> None:
        def measure(server: Server) -> Sample:
            default_rate = server.client.config_get("snapshot-rate")["snapshot-rate"]
            rate = server.grown_bytes() // PACED_SECONDS
            server.call("CONFIG", "SET", "snapshot-rate", rate)
            try:
                sample, progress = self.watch_snapshot(server, 1 / SAMPLES_PER_SECOND)
            finally:
                server.call("CONFIG", "SET", "snapshot-rate", default_rate)
            written = [(at, info["snapshot_bytes_written"]) for at, info in progress[::SAMPLES_PER_SECOND]]
            errors = [abs((after - before) / (end - start) / rate - 1)
                      for (start, before), (end, after) in itertools.pairwise(written)]
            if not errors:
                raise Failure(f"the snapshot took under a second at {rate:,} bytes a second")
            return sample | {"rate": rate, "whole_seconds": len(errors), "error": max(errors)}

        outcome = self.harness.alternate([server for server in servers if server.name == SUANPAN], measure, 1)
        self.record_memory(self.paced_memory, outcome)
        self.harness.record(self.pace, outcome, "error", 100)


def run(harness: Harness) -> None:
    harness.results.setting = (f"{harness.rows:,} keys, {WRITES_PER_SECOND:,} random writes a second, "
                               f"{harness.rounds} rounds")
    for workload in WORKLOADS:
        with harness.generator(workload.write_command, "--rows", harness.rows, "--rate", WRITES_PER_SECOND,
                               "--pipeline", WRITE_PIPELINE) as writer:
            steps = [step for step, rows in Scenario(harness, workload, writer).steps if harness.wants(*rows)]
            if steps:
                with harness.loaded(workload.dataset, harness.rows, NO_SNAPSHOTS) as servers:
                    for step in steps:
                        step(servers)
