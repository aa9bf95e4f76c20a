"""Throughput on counters, hashes of counters and ordinary keys."""

from dataclasses import dataclass

from bench.datasets import COUNTERS, HASHES, INCR, SET_TEXT, TEXT_KEY, TEXTS
from bench.harness import Harness
from bench.results import THROUGHPUT, Row
from bench.server import Server

CONNECTIONS = 50

# Target ratios by pipeline depth. The deepest runs first, which lets a peer finish rehashing after the load.
WRITE_TARGETS = {64: 4.0, 16: 2.0, 1: 1.2}
READ_TARGETS = {64: 3.0, 16: 2.0, 1: 1.2}
TEXT_TARGETS = {64: 2.0, 16: 1.5, 1: 1.2}


@dataclass(frozen=True)
class Workload:
    name: str
    command: str
    targets: dict[int, float]
    also_one_connection: bool = False

    def runs(self) -> list[tuple[Row, int, int]]:
        """Each row, with its connections and pipeline depth."""
        runs = [(Row(f"{self.name}, pipeline {depth}", THROUGHPUT, True, target), CONNECTIONS, depth)
                for depth, target in self.targets.items()]
        if self.also_one_connection:
            runs.append((Row(f"{self.name}, one connection", THROUGHPUT, True), 1, 1))
        return runs


# Reads come first, so that every server answers them from the same values.
WORKLOADS = {
    COUNTERS: (
        Workload("GET", "GET likes:{id}", READ_TARGETS, also_one_connection=True),
        Workload("MGET of 20", "MGET {repeat:20} likes:{id}", READ_TARGETS),
        Workload("INCR", INCR, WRITE_TARGETS, also_one_connection=True),
    ),
    HASHES: (
        Workload("HGETALL", "HGETALL post:{id}", READ_TARGETS),
        Workload("HINCRBY", "HINCRBY post:{id} likes 1", WRITE_TARGETS),
    ),
    TEXTS: (
        Workload("Text GET", f"GET {TEXT_KEY}", TEXT_TARGETS),
        Workload("Text SET", SET_TEXT, TEXT_TARGETS),
    ),
}


def measure(harness: Harness, servers: list[Server], workload: Workload) -> None:
    with harness.generator(workload.command, "--rows", harness.rows) as generator:
        for row, connections, depth in workload.runs():
            if harness.wants(row):
                options = ("--connections", connections, "--pipeline", depth, "--seconds", harness.seconds)
                outcome = harness.alternate(servers, lambda server: generator.run(server, *options))
                harness.record(row, outcome, "per_second", scale=1e-3)


def run(harness: Harness) -> None:
    harness.results.setting = (f"{harness.rows:,} keys, {CONNECTIONS} connections, "
                               f"the median of {harness.rounds} runs of {harness.seconds:g} s")
    for dataset, workloads in WORKLOADS.items():
        if harness.wants(*(row for workload in workloads for row, _, _ in workload.runs())):
            with harness.loaded(dataset, harness.rows) as servers:
                for workload in workloads:
                    measure(harness, servers, workload)
