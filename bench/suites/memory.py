"""Resident bytes a row, and log bytes an update."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from bench.datasets import COUNTERS, HASHES, INCR, TEXTS, Dataset
from bench.harness import Harness
from bench.programs import REDIS
from bench.results import Row, Sample
from bench.server import NO_SNAPSHOTS, SETTLE_SECONDS, Server

LOGGED_UPDATES = 1_000_000
UNIT = "Resident bytes a row"


@dataclass(frozen=True)
class Workload:
    name: str
    dataset: Dataset
    target_bytes: float | None = None
    target_share_of_redis: float | None = None
    increments_per_row: int = 0


def counters(*options: str) -> Dataset:
    return replace(COUNTERS, options=options)


SIBLINGS = Dataset(("MSET {id}.repost {count} {same}.comment {count} "
                    "{same}.like {count} {same}.view {count}",), keys_per_row=4)
WORKLOADS = (
    Workload("One counter, steady ids", COUNTERS, 3.0),
    Workload("One counter, weibo ids", counters("--shape", "weibo"), 3.3),
    Workload("One counter, random ids", counters("--shape", "random"), 8.0),
    Workload("One counter, snowflake ids", counters("--shape", "snowflake")),
    Workload("One counter, dense ids", counters("--shape", "dense")),
    Workload("One counter, steady ids nearly in order", counters("--order", "nearly")),
    Workload("One counter, steady ids shuffled", counters("--order", "shuffled"), 4.0),
    Workload("One counter, after 10 random increments a row", COUNTERS, 4.0, increments_per_row=10),
    Workload("Hash of four counters, steady ids", HASHES, 5.5),
    Workload("Four sibling keys, steady ids", SIBLINGS),
    Workload("Ordinary text key of 24 bytes, value of 32", TEXTS),
)
REAL_SETS = {"Real Weibo posts": "weibo_2024.csv", "Real Stack Exchange posts": "stackexchange_travel.csv"}


def real_dataset(path: Path) -> Dataset:
    """A hash for each line, with every column but the id as a field."""
    with path.open() as file:
        names = file.readline().strip().split(",")
    fields = " ".join(f"{name} {{column:{index}}}" for index, name in enumerate(names) if index > 0)
    return Dataset((f"HSET post:{{id}} {fields}",), ("--csv", str(path)))


def measure_rows(harness: Harness, workload: Workload) -> None:
    def rows_of(server: Server) -> int:
        return harness.peer_rows if server.program.is_peer else harness.rows

    def prepare(server: Server) -> None:
        rows = rows_of(server)
        harness.load(server, workload.dataset, rows)
        if workload.increments_per_row:
            harness.send(server, INCR, ("--rows", rows, "--order", "random", "--ahead", 0, "--connections", 4,
                                        "--pipeline", 1000, "--requests", rows * workload.increments_per_row))
            server.expect_keys(rows)

    def measure(server: Server) -> Sample:
        return {"bytes": server.grown_bytes() / rows_of(server)}

    row = Row(workload.name, UNIT, target_limit=workload.target_bytes)
    if not harness.wants(row):
        return
    with harness.servers(prepare) as servers:
        time.sleep(SETTLE_SECONDS)
        outcome = harness.alternate(servers, measure, 1)
    if workload.target_share_of_redis and REDIS in outcome.rounds:
        row.target_limit = workload.target_share_of_redis * outcome.rounds[REDIS][0]["bytes"]
    harness.record(row, outcome, "bytes")


def measure_log(harness: Harness, name: str, dataset: Dataset, command: str) -> None:
    rows = min(harness.rows, LOGGED_UPDATES)

    def measure(server: Server) -> Sample:
        before = server.disk_bytes()
        sent = harness.send(server, command, ("--rows", rows, "--pipeline", 64, "--requests", rows))
        time.sleep(SETTLE_SECONDS)
        return {"bytes": (server.disk_bytes() - before) / sent["requests"]}

    row = Row(f"{name} in the log", "Log bytes an update", target_limit=16)
    if harness.wants(row):
        with harness.loaded(dataset, rows, NO_SNAPSHOTS) as servers:
            time.sleep(SETTLE_SECONDS)
            harness.record(row, harness.alternate(servers, measure, 1), "bytes")


def run(harness: Harness) -> None:
    harness.results.setting = f"{harness.rows:,} rows in Suanpan and {harness.peer_rows:,} in each peer"
    for workload in WORKLOADS:
        measure_rows(harness, workload)
    for name, file_name in REAL_SETS.items():
        if (path := harness.data / file_name).exists():
            measure_rows(harness, Workload(name, real_dataset(path), target_share_of_redis=0.1))
        elif harness.wants(Row(name, UNIT)):
            harness.results.notes.append(f"{name}: skipped, since --data holds no {file_name}.")
    measure_log(harness, "INCR", COUNTERS, INCR)
    measure_log(harness, "HINCRBY", HASHES, "HINCRBY post:{id} likes 1")
