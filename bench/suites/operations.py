"""The pause of an upgrade, a thousand of them under load, and answers at twice the peak load."""

import time
from dataclasses import dataclass

from bench.datasets import COUNTERS, INCR
from bench.harness import Harness
from bench.results import MILLISECONDS, Row, Sample
from bench.server import NO_SNAPSHOTS, SETTLE_SECONDS, Failure, Server
from bench.suites.replication import empty_replica, follow

UPGRADES_A_ROUND = 10
SWAPS = 1000
WARMING_SWAPS = 20
WRITES_PER_SECOND = 100_000
PROBE = ("--connections", 1, "--rate", 5000)
QUEUE_DELAY_MS = 10
# Enough that a batch always finds one that is idle, unless answers take many times the target.
OPEN_CONNECTIONS = 900
SET_MEMBERS = 20_000
MEGABYTE = 2**20

NOT_SERVED = "Percent of the peak not served"


@dataclass(frozen=True)
class Workload:
    name: str
    command: str
    pipeline: int


# A refusal saves only the running of a command, so the outcome depends on what that costs.
WORKLOADS = (
    Workload("SINTERCARD", "SINTERCARD 2 fans:a fans:b", 1),
    Workload("MGET of 20", "MGET {repeat:20} likes:{id}", 32),
    Workload("INCR", INCR, 256),
)


def upgrade(server: Server) -> float:
    """To a fresh copy of the installed engine, with all the checks. Returns the pause that the server saw."""
    server.call("CONFIG", "SET", "engine", "")
    return float(server.client.info("server")["engine_last_pause_usec"]) / 1000


def measure_pause(harness: Harness, servers: list[Server]) -> None:
    own = Row("Pause of an upgrade, as the server times it", MILLISECONDS, target_limit=5)
    calm = Row("Worst wait without an upgrade", MILLISECONDS)
    seen = Row("Worst wait during upgrades", MILLISECONDS, target_limit=5)
    if not harness.wants(own, calm, seen):
        return

    def measure(server: Server) -> Sample:
        with empty_replica(harness, server) as replica:
            follow(replica, server)
            server.call("CONFIG", "SET", "snapshot-rate", "1mb")
            server.call("BGSAVE", "SCHEDULE")
            with harness.awake(), writer.in_background(server, "--pipeline", 16, "--rate", WRITES_PER_SECOND):
                with prober.in_background(server, *PROBE) as during:
                    pauses = [upgrade(server) for _ in range(UPGRADES_A_ROUND)]
                without = prober.run(server, *PROBE, "--seconds", during["seconds"])
            server.call("CONFIG", "SET", "snapshot-rate", 0)
        return {"own_ms": max(pauses), "seen_ms": during["worst_ms"], "calm_ms": without["worst_ms"]}

    with harness.generator(INCR, "--rows", harness.rows, yielding=True) as writer, \
            harness.generator("PING") as prober:
        outcome = harness.alternate(servers, measure)
    for row, figure in (own, "own_ms"), (calm, "calm_ms"), (seen, "seen_ms"):
        harness.record(row, outcome, figure)


def measure_swaps(harness: Harness, servers: list[Server]) -> None:
    lost = Row(f"Writes lost in {SWAPS:,} upgrades under load", "Count", target_limit=0)
    grown = Row(f"Growth of memory in {SWAPS:,} upgrades", "Extra megabytes", target_limit=1)
    if not harness.wants(lost, grown):
        return

    def resident_after(server: Server, swaps: int) -> int:
        for _ in range(swaps):
            upgrade(server)
        time.sleep(SETTLE_SECONDS)
        return server.resident_bytes()

    def measure(server: Server) -> Sample:
        """A connection that is lost ends the generator, and so fails the row."""
        with harness.generator("INCR swaps", "--rows", 1000) as writer, \
                writer.in_background(server, "--pipeline", 16, "--rate", WRITES_PER_SECOND) as sent:
            before = resident_after(server, WARMING_SWAPS)
            after = resident_after(server, SWAPS)
        counted = int(server.call("GETDEL", "swaps"))
        if counted > sent["requests"]:
            raise Failure("some writes were applied twice")
        return {"lost": sent["requests"] - counted, "grown": (after - before) / MEGABYTE}

    outcome = harness.alternate(servers, measure, rounds=1)
    harness.record(lost, outcome, "lost")
    harness.record(grown, outcome, "grown")


def measure_overload(harness: Harness, servers: list[Server], workload: Workload) -> None:
    tail = Row(f"p99 at twice the peak, {workload.name}", MILLISECONDS, target_limit=25)
    unserved = Row(f"Served at twice the peak, {workload.name}", NOT_SERVED, target_limit=15)
    if not harness.wants(tail, unserved):
        return

    def measure(server: Server) -> Sample:
        options = ("--pipeline", workload.pipeline, "--seconds", harness.seconds)
        peak = generator.run(server, *options)["per_second"]
        if not server.program.is_peer:
            server.call("CONFIG", "SET", "max-queue-delay", QUEUE_DELAY_MS)
        sample = generator.run(server, *options, "--connections", OPEN_CONNECTIONS, "--rate", int(2 * peak),
                               "--allow-shed")
        if not server.program.is_peer:
            server.call("CONFIG", "SET", "max-queue-delay", 0)
        served = (sample["requests"] - sample["shed"]) / sample["seconds"]
        return {**sample, "peak": peak, "unserved": 100 * (1 - served / peak)}

    with harness.generator(workload.command, "--rows", harness.rows) as generator:
        outcome = harness.alternate(servers, measure)
    harness.record(tail, outcome, "p99_ms")
    harness.record(unserved, outcome, "unserved")


def run(harness: Harness) -> None:
    harness.results.setting = (f"{harness.rows:,} counters; upgrades under {WRITES_PER_SECOND:,} writes a "
                               f"second, their pause beside a replica and a snapshot; `max-queue-delay "
                               f"{QUEUE_DELAY_MS}`; the median of {harness.rounds} runs")
    harness.results.notes.append("The peers cannot upgrade in place. Nor do they refuse anything, so their "
                                 f"waits grow for as long as the overload lasts: {harness.seconds:g} s here.")

    def prepare(server: Server) -> None:
        harness.load(server, COUNTERS, harness.rows)
        for key, step in ("fans:a", 2000), ("fans:b", 3000):
            server.call("SADD", key, *range(0, step * SET_MEMBERS, step))

    with harness.servers(prepare, NO_SNAPSHOTS) as servers:
        for workload in WORKLOADS:
            measure_overload(harness, servers, workload)
        own = [server for server in servers if not server.program.is_peer]
        measure_pause(harness, own)
        measure_swaps(harness, own)
