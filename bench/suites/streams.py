"""Streams and HyperLogLog: their memory and their speed."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from bench.datasets import Dataset
from bench.harness import Harness
from bench.results import THROUGHPUT, Row
from bench.server import SETTLE_SECONDS, Server
from bench.suites.collections import MEMBER_IDS, PIPELINE, time_command, time_growth

FIELDS = "user {any} kind like text {text:20}"
STREAM_ENTRIES = 100
SPARSE_ELEMENTS = 200


@dataclass(frozen=True)
class Case:
    """Data that takes `rows` values of {id} and holds `units`, and the commands that are timed on it."""
    name: str
    unit: str
    rows: int
    units: int
    prepare: Callable[[Server], object]
    read: str
    write: str
    writes: int


def cases(harness: Harness) -> list[Case]:
    entries = harness.rows
    streams, sparse, dense = (max(entries // share, 1) for share in (STREAM_ENTRIES, 100, 200))

    def load_one_stream(server: Server) -> None:
        harness.send(server, f"XADD events {{id}} {FIELDS}", ("--load", "--rows", entries, *MEMBER_IDS))

    def load_streams(server: Server) -> None:
        harness.send(server, f"XADD events:{{id}} * {FIELDS}",
                     ("--rows", streams, *MEMBER_IDS, "--ahead", 0, "--pipeline", PIPELINE,
                      "--requests", entries))

    def load_sketches(server: Server, count: int, max_sparse_bytes: int) -> None:
        server.call("CONFIG", "SET", "hll-sparse-max-bytes", str(max_sparse_bytes))
        add = f"PFADD seen:{{id}} {{repeat:{SPARSE_ELEMENTS}}} {{member}}"
        harness.load(server, Dataset((add, "PFCOUNT seen:{id}"), MEMBER_IDS), count)

    return [
        Case("one stream", "an entry", entries, entries, load_one_stream,
             "XRANGE events {id} + COUNT 10", f"XADD events * {FIELDS}", entries),
        Case(f"streams of {STREAM_ENTRIES}", "an entry", streams, entries, load_streams,
             "XRANGE events:{id} - + COUNT 10", f"XADD events:{{id}} * {FIELDS}", entries),
        Case("sparse sketches", "a sketch", sparse, sparse,
             lambda server: load_sketches(server, sparse, 3000), "PFCOUNT seen:{id}", "PFADD seen:{id} {any}",
             entries),
        Case("dense sketches", "a sketch", dense, dense, lambda server: load_sketches(server, dense, 0),
             "PFCOUNT seen:{id}", "PFADD seen:{id} {any}", entries),
    ]


def measure(harness: Harness, case: Case) -> None:
    memory = Row(f"Memory, {case.name}", f"Resident bytes {case.unit}", target_ratio=1)
    read, write = (Row(f"{command.split()[0]}, {case.name}", THROUGHPUT, True, 1.5)
                   for command in (case.read, case.write))
    if not harness.wants(memory, read, write):
        return
    with harness.servers(case.prepare) as servers:
        if harness.wants(memory):
            time.sleep(SETTLE_SECONDS)
            outcome = harness.alternate(servers, lambda server: {"bytes": server.grown_bytes()}, 1)
            harness.record(memory, outcome, "bytes", scale=1 / case.units)
        if harness.wants(read):
            harness.record(read, time_command(harness, servers, case.read, case.rows), "per_second", 1e-3)
        if harness.wants(write):
            outcome = time_growth(harness, servers, case.write, case.rows, case.writes)
            harness.record(write, outcome, "per_second", 1e-3)


def run(harness: Harness) -> None:
    harness.results.setting = (
        f"{harness.rows:,} entries of three fields, or sketches of {SPARSE_ELEMENTS} elements whose counts "
        f"are up to date; at pipeline {PIPELINE}, the median of {harness.rounds} runs")
    for case in cases(harness):
        measure(harness, case)
